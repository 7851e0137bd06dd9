"""The episodes that a spec makes of a store: files and folders, files that `paths` groups, and parts of files."""

import contextlib
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterator
from dataclasses import replace
from pathlib import Path, PurePosixPath

from tensormill import Refused
from tensormill.episodes.readers.users import UserReader
from tensormill.episodes.rejected import UNREADABLE, Rejected
from tensormill.episodes.spec.model import Spec
from tensormill.episodes.spec.paths import STREAM, PathPattern
from tensormill.episodes.store import companions, forms
from tensormill.episodes.store.episode import MAX_UNPACKED_BYTES, Episode, open_episode
from tensormill.episodes.store.listing import DEFAULT_HOST, EpisodeLocation, find_episodes, find_recordings
from tensormill.episodes.streams.reading import groups_in
from tensormill.toolkit import printable

_SEPARATORS = "_-. "


def episodes_for(
    store: Path, spec: Spec, *, has_reader: bool = False, not_episodes: Collection[Path] = ()
) -> list[EpisodeLocation]:
    """In the dataset's order. `not_episodes` are files that may lie in the store, such as a table of labels."""
    files, excluded = (
        [table.file for table in spec.tables if table.file],
        {str(forms.absolute(p)) for p in not_episodes},
    )
    if spec.paths:
        found = find_by_pattern(store, spec.paths)
    elif any(table.topic for table in spec.tables):
        found = find_recordings(store, files, any_file=has_reader)
    else:
        found = find_episodes(store, files, suffixes_of(spec))
        if sum(table.required for table in spec.tables) > 1:  # Then a lone table among larger episodes is a stray.
            found = [one for one in found if not one.is_table] or found
    found = [one for one in found if str(one.path) not in excluded]
    if spec.episode_by:
        found = in_groups(found, lambda episode: groups_in(episode, spec))
    seen: dict[str, EpisodeLocation] = {}
    for one in found:
        if (other := seen.setdefault(one.key, one)) is not one:
            raise Refused(f'{other.path} and {one.path} are both the episode "{one.key}". Move or rename one of them.')
    return found


def suffixes_of(spec: Spec) -> tuple[str, ...]:
    """Those that make a file a table only because the spec asks for them."""
    return tuple(suffix for stream in spec.streams.values() for suffix in stream.suffixes)


def find_by_pattern(store: Path, pattern: PathPattern) -> list[EpisodeLocation]:
    """Files whose paths differ only in {stream} are one episode. What is left of the path names it and its host."""
    store = forms.absolute(store)
    names, by_episode = forms.files_below(store), defaultdict(list)
    for name in names:
        if match := pattern.match(name):
            by_episode[_episode_path(match, pattern)].append(match)
    if not by_episode:
        examples = f"Its files are such as {', '.join(names[:3])}." if names else "It holds no file."
        raise Refused(f'No file below {store} fits "paths" "{pattern.text}". {examples}')
    found = []
    for rest, matches in by_episode.items():
        *hosts, episode_id = [word for word in rest.split("/") if word] or [store.name]
        parts = {name: printable(text) for name, text in matches[0].groupdict().items() if name != STREAM}
        location = EpisodeLocation(
            printable("-".join(hosts) or DEFAULT_HOST), printable(episode_id), store / matches[0].string, parts=parts
        )
        if STREAM in pattern.parts:
            members = {m[STREAM] + m.string[len(_without_suffix(m.string)) :]: store / m.string for m in matches}
            if len(members) < len(matches):
                some = ", ".join(match.string for match in matches[:6])
                raise Refused(f'"{pattern.text}" gives one episode two files of one stream ({some}). Name the * part.')
            location = replace(location, members=members)
        found.append(replace(location, is_table=not location.members and forms.is_table(location.path.name)))
    return sorted(found, key=EpisodeLocation.order)


def _episode_path(match: re.Match[str], pattern: PathPattern) -> str:
    """A file's path without its suffix. Where files are streams, it also lacks {stream} and whatever `*` matched."""
    path = _without_suffix(match.string)
    named = {number for name, number in match.re.groupindex.items() if name != STREAM}
    for number in range(match.re.groups, 0, -1) if STREAM in pattern.parts else ():
        if number not in named:
            before, after = path[: match.start(number)].rstrip(_SEPARATORS), path[match.end(number) :]
            path = before + (after if before[-1:].strip("/") else after.lstrip(_SEPARATORS))
    return path


def in_groups(found: list[EpisodeLocation], groups: Callable[[Episode], list[str]]) -> list[EpisodeLocation]:
    """An episode for each group in each file. A file without any stays as it is, to be rejected with its cause."""
    split = []
    for one in without_lerobot_meta(found):
        values = []
        with contextlib.suppress(Rejected):
            values = groups(open_location(one))
        names = [PurePosixPath(value).name if one.path.suffix.lower() in forms.HDF5 else value for value in values]
        names = values if max(Counter(names).values(), default=1) > 1 else names
        for value, name in zip(values, names, strict=True):
            own = printable(re.sub(r"[/\\\0]", "-", name)) or "blank"
            split.append(replace(one, episode_id=f"{one.episode_id}-{own}", group=value))
        split += [] if values else [one]
    return split


def without_lerobot_meta(found: list[EpisodeLocation]) -> list[EpisodeLocation]:
    """The tables in a LeRobot dataset's meta/ folder describe its episodes, and are not episodes themselves."""

    def is_meta(path: Path) -> bool:
        return any(folder.name == "meta" and (folder / "info.json").is_file() for folder in list(path.parents)[:3])

    return [one for one in found if not is_meta(one.path)]


def open_location(
    found: EpisodeLocation, max_unpacked_bytes: int = MAX_UNPACKED_BYTES, reader: UserReader | None = None
) -> Episode:
    if found.members:
        episode = Episode(found.episode_id, found.host_id, {}, found.members, "", max_unpacked_bytes, found.path)
    else:
        episode = open_episode(found.path, found.host_id, max_unpacked_bytes=max_unpacked_bytes, reader=reader)
    return replace(episode, episode_id=found.episode_id, parts=found.parts, group=found.group, reader=reader)


def as_the_spec_sees(episode: Episode, spec: Spec) -> Episode:
    """For an episode that was opened on its own: with the files and parts that `paths` gives it, and its one group."""
    if spec.paths and episode.path and not episode.parts:
        folders = episode.path.parents
        store = folders[min(spec.paths.text.count("/"), len(folders) - 1)]
        if not spec.paths.match(episode.path.relative_to(store).as_posix()):
            raise Rejected(UNREADABLE, f'{episode.path} does not fit "paths" "{spec.paths.text}".')
        found = next(f for f in find_by_pattern(store, spec.paths) if episode.path in (f.path, *f.members.values()))
        episode = replace(open_location(found, episode.max_unpacked_bytes, episode.reader), group=episode.group)
    if spec.episode_by and episode.group is None and (groups := groups_in(episode, spec)):
        if len(groups) > 1:
            raise Refused(
                f"{episode.path} holds {len(groups):,} episodes. "
                f'Choose one, as in open_episode(path, group="{groups[0]}").'
            )
        return replace(episode, group=groups[0])
    return episode


def inputs_of(found: EpisodeLocation, spec: Spec) -> tuple[list[Path], list[str]]:
    """The files that the episode is made from, and the streams that they hold if their order does not show that.

    The engine compares the files' contents in order, so it would miss a file that is renamed to serve another stream.
    """
    topics = [table.topic for table in spec.tables if table.topic]
    if not found.members and (not found.path.is_dir() or forms.is_ros_folder(found.path)):
        return companions.files_of(found.path, topics), []
    members = found.members or {name: found.path / name for name in forms.files_below(found.path)}
    labels_file = spec.labels.file if spec.labels else None
    used = [forms.member_for(members, table, labels_file) for table in spec.tables]
    meta = forms.find_member(members, forms.META, labels_file)
    files = list(_with_companions([members[name] for name in (meta, *used) if name], topics))
    optional = [name is not None for table, name in zip(spec.tables, used, strict=True) if not table.required]
    lacks_required = any(table.required and not name for table, name in zip(spec.tables, used, strict=True))
    is_plain = not (lacks_required and any(optional)) and optional == sorted(optional, reverse=True)
    return files, [] if is_plain else [table.name for table, name in zip(spec.tables, used, strict=True) if name]


def _with_companions(paths: list[Path], topics: Collection[str]) -> Iterator[Path]:
    for path in dict.fromkeys(paths) if topics else paths:
        yield from companions.files_of(path, topics)


def _without_suffix(path: str) -> str:
    return path[: len(path) - len(forms.any_suffix_of(path))]
