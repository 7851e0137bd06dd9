"""Guess what the episodes of a store are, and survey their tables."""

import contextlib
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

from tensormill import Refused
from tensormill.episodes.draft.stream_survey import StreamSurvey
from tensormill.episodes.draft.table_survey import open_for_survey
from tensormill.episodes.rejected import Rejected
from tensormill.episodes.store import forms
from tensormill.episodes.store.episode import Episode, open_episode
from tensormill.episodes.store.listing import EpisodeLocation, find_episodes, no_episodes
from tensormill.tables import Ambiguous, Dialect

LABELS, ONLY_STREAM = "labels", "data"
_LABEL_COLUMNS = ("phase", "label", "class", "state")


@dataclass
class StoreSurvey:
    """`streams` includes the file of labels, if there is one. `problems` are those of files that were left out."""

    found: list[EpisodeLocation]
    read: int = 0
    has_native: bool = False
    streams: dict[str, StreamSurvey] = field(default_factory=dict)
    columns: set[str] = field(default_factory=set)
    problems: list[str] = field(default_factory=list)


def survey_store(store: Path, label: str | None, dialect: Dialect, limit: int) -> StoreSurvey:
    """Read `limit` episodes, spread evenly over the store, or all if it is 0."""
    survey = StoreSurvey(found := _episodes(store))
    count = min(limit or len(found), len(found))
    sample = [found[place * len(found) // count] for place in range(count)]
    several = _holds_several(sample)
    for one in sample:
        try:
            if not (several and one.is_table):  # else a stray, such as an index
                survey.read += _add_episode(survey, one, label, dialect, several=several)
        except Rejected as rejection:
            survey.problems.append(f"{one.key}: {rejection}")
    survey.streams = {stream.name: stream for stream in survey.streams.values() if stream.episodes}
    if survey.streams.keys() <= {LABELS}:
        raise Refused(survey.problems[0] if survey.problems else f"{store}: no episode holds a table of readings.")
    return survey


def _episodes(store: Path) -> list[EpisodeLocation]:
    """Folders are episodes if they hold labels, or if the same file names, without digits, recur in most of them."""
    if not (found := find_episodes(store, ["labels.csv"])):
        raise no_episodes(store)
    tables = [one.path for one in found if one.is_table]
    folders, names = len({path.parent for path in tables}), Counter(forms.likeness(path.name) for path in tables)
    recurring = [name for name, count in names.items() if count > max(1, folders / 2) and name.isalpha()]
    if LABELS in names:  # in the store itself, which is then the one episode
        recurring = list(names)
    return find_episodes(store, [f"{name}.csv" for name in (LABELS, *recurring)]) if recurring else found


def _holds_several(sample: list[EpisodeLocation]) -> bool:
    """Whether episodes hold several streams. If not, each one's table is the same stream, whatever it is called."""
    for found in [one for one in sample if not one.is_table][:9]:
        with contextlib.suppress(Rejected):
            if sum(forms.likeness(file) != LABELS for file in _tables(open_episode(found.path))) > 1:
                return True
    return False


def _tables(episode: Episode) -> list[str]:
    return [name for name in episode.members if forms.is_table(name) and not forms.is_clutter(name)]


def _add_episode(
    survey: StoreSurvey, found: EpisodeLocation, label: str | None, dialect: Dialect, *, several: bool
) -> bool:
    """Whether any of its tables could be read."""
    episode, added = open_episode(found.path), False
    survey.has_native |= episode.form == forms.NATIVE
    for file in _tables(episode):
        is_labels = not found.is_table and forms.likeness(file) == LABELS
        name = LABELS if is_labels else forms.stem_of(file) if several else ONLY_STREAM
        stream = survey.streams.setdefault(forms.likeness(name), StreamSurvey(name))
        expected = [column for column in (label, stream.clock and stream.clock.time, *stream.fields) if column]
        try:
            place = str(found.path) if found.is_table else f"{found.path}: {file}"
            table = open_for_survey(episode.read(file), dialect, expected, place)
            survey.columns.update(table.columns)
            own = table.find(label or "", *_LABEL_COLUMNS) or table.columns[-1] if is_labels else label
            stream.add(survey.read, None if found.is_table else file, table.read(), own)
            added = True
        except Refused as error:
            if isinstance(error.__cause__, Ambiguous):
                raise
            survey.problems.append(str(error))
    return added
