"""Guess what the episodes of a store are."""

import contextlib
from collections import Counter
from pathlib import Path

from tensormill import Refused
from tensormill.episodes.draft.choices import Choices
from tensormill.episodes.draft.survey import LABELS
from tensormill.episodes.draft.time_column import is_named_like_time
from tensormill.episodes.spec.stream import LOGGER_SUFFIXES
from tensormill.episodes.store import forms
from tensormill.episodes.store.listing import EpisodeLocation, find_episodes, find_recordings, no_episodes
from tensormill.episodes.store.locating import find_by_pattern, without_lerobot_meta
from tensormill.tables import Dialect, folded, open_table

_MOST_STREAMS = 200
_EPISODE_COLUMNS = ("episode", "episode_id", "file", "filename", "recording", "record")


def shared_labels_in(store: Path, dialect: Dialect) -> Path | None:
    """A table named "labels" in the store itself, with a column that names episodes."""
    for path in sorted(store.glob("[Ll]abels.*")) if store.is_dir() else ():
        with contextlib.suppress(Refused):
            if forms.is_table(path.name) and open_table(path, dialect).find(*_EPISODE_COLUMNS):
                return path
    return None


def guess_episodes(store: Path, choices: Choices) -> tuple[list[EpisodeLocation], bool, list[str]]:
    """The episodes, whether they are recordings with topics, and remarks on files that are passed over."""
    if choices.paths:
        found = find_by_pattern(store, choices.paths)
        return found, bool(choices.reader) or forms.is_recording(found[0].path.name), []
    own_labels = [] if choices.labels else ["labels.csv"]
    recordings = _without_labels(find_recordings(store, own_labels, any_file=bool(choices.reader)), choices)
    recordings = [one for one in recordings if choices.reader or _holds_recording(one.path)]
    only_recordings = choices.reader or choices.topics or (recordings and store.is_file())
    tables = [] if only_recordings else without_lerobot_meta(_tables(store, choices))
    tables = [one for one in tables if one.path not in {other.path for other in recordings}]
    if not (recordings or tables or choices.reader or choices.topics):
        tables = _tables(store, choices, LOGGER_SUFFIXES)
    if not (recordings or tables):
        raise no_episodes(store)
    are_arrays = all(one.path.suffix.lower() in (".npz", *forms.HDF5) for one in recordings)
    if len(recordings) >= len(tables) + are_arrays:
        return (
            recordings,
            True,
            [f"Tables such as {one.path.name} are passed over for the recordings." for one in tables[:1]],
        )
    return (
        tables,
        False,
        [f"{one.path.name} is passed over for the tables; --topics '*' takes it." for one in recordings[:1]],
    )


def _holds_recording(path: Path) -> bool:
    return (
        any(forms.is_recording(one.name) for one in path.iterdir()) or forms.is_ros_folder(path)
        if path.is_dir()
        else forms.is_recording(path.name)
    )


def _without_labels(found: list[EpisodeLocation], choices: Choices) -> list[EpisodeLocation]:
    return [one for one in found if not choices.labels or one.path != forms.absolute(choices.labels)]


def _tables(store: Path, choices: Choices, suffixes: tuple[str, ...] = ()) -> list[EpisodeLocation]:
    """Folders are episodes if they hold labels, or if the same file names, without digits, recur in most of them."""
    found = _without_labels(find_episodes(store, ["labels.csv"], suffixes), choices)
    tables = [one.path for one in found if one.is_table]
    folders, names = len({path.parent for path in tables}), Counter(forms.likeness(path.name) for path in tables)
    recurring = [name for name, count in names.items() if count > max(1, folders / 2) and _is_plain_word(name)]
    if LABELS in names or (folders == 1 and len(tables) == len(found) and _are_streams(tables, choices.dialect)):
        recurring = list(names)  # One folder is the one episode.
    if not recurring:
        return found
    files = [name if name.endswith(suffixes) else f"{name}.csv" for name in (LABELS, *recurring)]
    return _without_labels(find_episodes(store, files, suffixes), choices)


def _is_plain_word(name: str) -> bool:
    return (name[:-4] if name.endswith(LOGGER_SUFFIXES) else name).isalpha()


def _are_streams(tables: list[Path], dialect: Dialect) -> bool:
    """Whether tables measure different things: no column but the time is in more than half of them."""
    if not 1 < len(tables) <= _MOST_STREAMS:
        return False
    counts: Counter[str] = Counter()
    for path in tables:
        try:
            columns = open_table(path, dialect).columns
        except Refused:
            return False
        if not any(map(is_named_like_time, columns)):
            return False
        counts.update({folded(column) for column in columns if not is_named_like_time(column)})
        if 2 * max(counts.values(), default=0) > len(tables):
            return False
    return True
