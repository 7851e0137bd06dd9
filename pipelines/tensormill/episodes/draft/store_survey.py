"""Survey some of a store's episodes."""

import contextlib
import traceback
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from pathlib import Path

from tensormill import ItemError, Refused
from tensormill.episodes.draft.agreeing import Candidate, agreeing, candidates
from tensormill.episodes.draft.choices import Choices
from tensormill.episodes.draft.devices import guess_episode_by
from tensormill.episodes.draft.finding import guess_episodes
from tensormill.episodes.draft.label_survey import (
    class_column,
    holds_intervals,
    interval_clock,
    interval_columns,
    survey_shared_labels,
)
from tensormill.episodes.draft.stream_survey import StreamSurvey
from tensormill.episodes.draft.survey import LABELS, ONLY_STREAM, SURVEYED_BYTES, StoreSurvey
from tensormill.episodes.draft.table_survey import open_for_survey, with_dialect
from tensormill.episodes.draft.time_column import guess_clock
from tensormill.episodes.draft.topic_survey import add_recording, refuse_unknown_topics
from tensormill.episodes.readers.arrays import groups_matching, guess_episode_groups
from tensormill.episodes.rejected import Rejected
from tensormill.episodes.spec.stream import LOGGER_SUFFIXES
from tensormill.episodes.store import forms
from tensormill.episodes.store.episode import Episode
from tensormill.episodes.store.listing import EpisodeLocation
from tensormill.episodes.store.locating import in_groups, open_location
from tensormill.episodes.streams.groups import group_values, only_group
from tensormill.episodes.streams.table import stamp_cells
from tensormill.tables import Ambiguous, Chunk, Dialect, Piece, Table

_LEROBOT_EPISODE = "episode_index"
_SAMPLED_BYTES, _FEWEST_SAMPLED = 1 << 30, 3


def survey_store(store: Path, choices: Choices) -> StoreSurvey:
    """Read `limit` episodes, spread evenly over the store, or all if it is 0."""
    found, has_topics, remarks = guess_episodes(store, choices)
    survey = StoreSurvey(found, remarks=remarks)
    survey.episode_by = choices.episode_by or _guess_grouping(survey, choices, has_topics)
    if by := survey.episode_by:
        survey.found = in_groups(found, lambda episode: _groups(survey, episode, by, choices))
        if all(one.group is None for one in survey.found):
            raise Refused(f'--episode-by "{by}" names no column of these tables, and no HDF5 group such as "data/*".')
    if choices.labels:
        survey.shared_labels = survey_shared_labels(choices.labels, survey.found, choices.label, choices.dialect)
    sample = _sample(survey.found, choices.limit)
    several = not has_topics and _holds_several(sample)
    if shared := survey.shared_labels:  # An episode with labels comes first, since the first settles the clocks.
        first = next((one for one in survey.found if shared.candidates_for(one)), sample[0])
        sample = [first, *(one for one in sample if one is not first)]
    for one in sample:
        try:
            if not (several and one.is_table):  # else a stray, such as an index
                survey.read += _add_episode(survey, one, choices, has_topics=has_topics, several=several)
        except Rejected as rejection:
            if rejection.curable and has_topics:
                raise Refused(f"{one.path}: {rejection.detail}") from None
            survey.problems.append(f"{one.key}: {rejection}")
        except Exception as error:
            if not choices.reader or isinstance(error, Refused):
                raise
            last = traceback.extract_tb(error.__traceback__)[-1]
            cause = error if isinstance(error, ItemError) else f"{error!r} at {last.filename}, line {last.lineno}"
            survey.problems.append(f"--reader failed on {one.path}: {cause}")
    survey.streams = {stream.name: stream for stream in survey.streams.values() if stream.episodes}
    if has_topics and survey.read:
        refuse_unknown_topics(survey, choices)
    if survey.streams.keys() <= {LABELS}:
        reasons = [*survey.problems, *(f'{store}: topic "{topic}": {why}.' for topic, why in survey.left_out.items())]
        raise Refused(reasons[0] if reasons else f"{store}: no episode holds a table of readings.")
    return survey


def _sample(found: list[EpisodeLocation], limit: int) -> list[EpisodeLocation]:
    """Fewer than the limit if the files are large."""
    count = min(limit or len(found), len(found))
    if limit and found[0].group is None and found[0].path.is_file():
        count = min(count, max(_FEWEST_SAMPLED, _SAMPLED_BYTES // max(1, found[0].path.stat().st_size)))
    return [found[place * len(found) // count] for place in range(count)]


def _guess_grouping(survey: StoreSurvey, choices: Choices, has_topics: bool) -> str | None:
    """The column or the HDF5 groups that tell apart several episodes in one file."""
    for place, one in enumerate(_sample(survey.found, 5)):
        with contextlib.suppress(Rejected, Refused, OSError):
            if has_topics and not choices.reader and one.path.suffix.lower() in forms.HDF5:
                return guess_episode_groups(one.path)
            if not has_topics and one.is_table:
                episode = open_location(one)
                table = _open(episode, next(iter(episode.members)), choices, [])
                if (column := table.find(_LEROBOT_EPISODE)) and len(group_values(table, column)) > 1:
                    return column
                if not place and (column := guess_episode_by(_start_of(table, survey))):
                    return column
    return None


def _groups(survey: StoreSurvey, episode: Episode, by: str, choices: Choices) -> list[str]:
    with contextlib.suppress(Refused, OSError):
        if episode.path and episode.path.suffix.lower() in forms.HDF5:
            return groups_matching(episode.path, by)
        for file in _tables(episode):
            if (table := _open(episode, file, choices, [by])).find(by):
                return group_values(table, by)
    return []


def _holds_several(sample: list[EpisodeLocation]) -> bool:
    """Whether episodes hold several streams. If not, each one's table is the same stream, whatever it is called."""
    for found in [one for one in sample if not one.is_table][:9]:
        with contextlib.suppress(Rejected):
            if found.members or sum(forms.likeness(file) != LABELS for file in _tables(open_location(found))) > 1:
                return True
    return False


def _tables(episode: Episode) -> list[str]:
    if episode.parts or episode.form not in (
        "",
        *forms.ARCHIVES,
    ):  # Files that were asked for count, whatever they are.
        return list(episode.members)
    names = [name for name in episode.members if not forms.is_clutter(name)]
    tables = [name for name in names if forms.is_table(name)]
    has_streams = any(forms.likeness(name) != LABELS for name in tables)
    return tables if has_streams else tables + [name for name in names if name.lower().endswith(LOGGER_SUFFIXES)]


def _add_episode(
    survey: StoreSurvey, found: EpisodeLocation, choices: Choices, *, has_topics: bool, several: bool
) -> bool:
    """Whether any of it could be read."""
    episode, shared = open_location(found, reader=choices.reader), survey.shared_labels
    survey.has_native |= episode.form == forms.NATIVE
    files = [
        file for file in _tables(episode) if not has_topics or (not episode.form and forms.likeness(file) == LABELS)
    ]
    chunks = dict(_chunks(survey, episode, files, choices, several=several))
    label_options = [] if survey.read else shared.candidates_for(found) if shared else _label_options(survey, chunks)
    if has_topics:
        label = add_recording(survey, episode, choices, label_options)
    else:
        label = _settle_clocks(survey, chunks, label_options, choices)
    survey.labels_from_start |= bool(label and label.from_start)
    if label and shared:
        shared.clock = label.clock, label.grounds
    elif label:
        survey.streams[LABELS].clock, survey.streams[LABELS].clock_grounds = label.clock, label.grounds
    added = has_topics
    for key, (file, chunk) in chunks.items():
        stream, own = survey.streams[key], None if shared else choices.label
        if key == LABELS:
            own = class_column(chunk.table, own)
        with _noting_problems(survey):
            stream.add(survey.read, file if episode.form in ("", *forms.ARCHIVES) else None, chunk, own)
            added = True
            if survey.wants_stamps and stream.clock:
                cells = stamp_cells(with_dialect(chunk, _settled_dialect(stream)), stream.clock)
                survey.keep_stamps(stream.name, cells.values[cells.present])
    return added


def _settled_dialect(stream: StreamSurvey) -> Dialect:
    assert stream.clock
    return replace(stream.clock.dialect, decimal=stream.clock.dialect.decimal or stream.marks.needed)


def _chunks(
    survey: StoreSurvey, episode: Episode, files: list[str], choices: Choices, *, several: bool
) -> Iterator[tuple[str, tuple[str, Chunk]]]:
    """Each table's key among the survey's streams, its file's name, and its rows."""
    is_lone = episode.form not in ("", *forms.ARCHIVES)
    intervals = _table_of_intervals(survey, episode, files, choices) if several else None
    for file in files:
        is_labels = not is_lone and (forms.likeness(file) == LABELS or file == intervals)
        if is_labels and survey.shared_labels:
            continue
        name = LABELS if is_labels else file[: len(file) - len(forms.any_suffix_of(file))] if several else ONLY_STREAM
        stream = survey.streams.setdefault(key := forms.likeness(name), StreamSurvey(name, rate_hz=choices.rate_hz))
        expected = [column for column in (choices.label, stream.clock and stream.clock.time, *stream.fields) if column]
        if is_lone and not forms.is_table(file) and not episode.parts:
            survey.suffixes.add(episode.form.lower())
        with _noting_problems(survey):
            table = _open(episode, file, choices, expected)
            survey.columns.update(table.columns)
            if survey.episode_by and episode.group is not None and table.find(survey.episode_by):
                table = only_group(table, survey.episode_by, episode.group, (episode.path, file, id(survey)))
            yield key, (file, _start_of(table, survey))


def _table_of_intervals(survey: StoreSurvey, episode: Episode, files: list[str], choices: Choices) -> str | None:
    """The table of labelled intervals, where no table is named "labels". As a stream, its ends would be an input."""
    if survey.shared_labels or episode.parts or LABELS in map(forms.likeness, files):
        return None
    if survey.read:
        known = survey.streams[LABELS].files if LABELS in survey.streams else ()
        if found := next((file for file in files if file in known), None):
            return found
    for file in (file for file in files if forms.likeness(Path(file).stem) not in survey.streams):
        with contextlib.suppress(Refused):
            if holds_intervals(_open(episode, file, choices, []), choices.label):
                return file
    return None


def _open(episode: Episode, file: str, choices: Choices, expected: list[str]) -> Table:
    member, is_lone = episode.members[file], episode.form not in ("", *forms.ARCHIVES)
    place = str(episode.path) if is_lone else f"{episode.path}: {file}"
    return open_for_survey(member if isinstance(member, Path) else episode.read(file), choices.dialect, expected, place)


def _start_of(table: Table, survey: StoreSurvey) -> Chunk:
    """All of its rows, unless they are many."""
    pieces, size = list[Piece](), 0
    for piece in (rest := table.content.pieces()):
        pieces.append(piece)
        if (size := size + sum(column.nbytes for column in piece.columns)) > SURVEYED_BYTES:
            survey.is_partial |= any(islice(rest, 1))
            break
    return Table(table.name, replace(table.content, pieces=lambda: iter(pieces)), table.dialect).read()


def _label_options(survey: StoreSurvey, chunks: dict[str, tuple[str, Chunk]]) -> list[Candidate]:
    if LABELS not in chunks:
        return []
    chunk = chunks[LABELS][1]
    start, survey.label_end = interval_columns(chunk.table)
    with contextlib.suppress(Refused):
        return candidates(chunk, LABELS, interval_clock(chunk, start) if start else None, other_columns=not start)
    return []


def _settle_clocks(
    survey: StoreSurvey, chunks: dict[str, tuple[str, Chunk]], labels: list[Candidate], choices: Choices
) -> Candidate | None:
    """Give a clock to each stream that has none yet, so that it agrees with the others. Returns that of the labels."""
    streams = {key: survey.streams[key] for key in chunks if key != LABELS}
    if all(stream.clock for stream in streams.values()) or len(streams) + bool(labels) < 2:
        return labels[0] if labels else None
    options = {}
    for key, stream in streams.items():
        with contextlib.suppress(Refused):
            chunk = chunks[key][1]
            first = (stream.clock, "") if stream.clock else guess_clock(chunk, stream.name, choices.rate_hz)
            options[key] = candidates(chunk, stream.name, first, other_columns=not stream.clock)
    chosen, label = agreeing(options, labels)
    for key, one in chosen.items():
        if not (stream := streams[key]).clock and not one.is_first:
            stream.clock, stream.clock_grounds = one.clock, one.grounds
            stream.delimiter = chunks[key][1].table.content.delimiter
    return label


@contextlib.contextmanager
def _noting_problems(survey: StoreSurvey) -> Iterator[None]:
    try:
        yield
    except Refused as error:
        if isinstance(error.__cause__, Ambiguous):
            raise
        survey.problems.append(str(error))
