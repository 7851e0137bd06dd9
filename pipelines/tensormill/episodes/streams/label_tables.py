"""Labels as they are written down: tables of intervals, a table for all episodes, and a recording's annotations."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow.compute as pc

from tensormill import Refused
from tensormill.episodes.spec.model import Spec, Stream
from tensormill.episodes.store.episode import Episode
from tensormill.episodes.store.forms import is_in_bucket
from tensormill.episodes.store.listing import EpisodeLocation
from tensormill.episodes.streams.readings import Readings
from tensormill.episodes.streams.table import label_text, open_stream_table, stamp_cells
from tensormill.tables import Table, plain_path
from tensormill.toolkit import path_of

DURATION = "duration"
"""The field in which an annotation says how many seconds it lasts."""

EVERY_EPISODE = "*"
"""In place of the column of episodes, or of a name in it."""

ALWAYS = -(2**63)
"""The start of a label for a whole episode."""


class Label(NamedTuple):
    """One without an end lasts until another starts."""

    start_ns: int
    end_ns: int | None
    text: str


def labels_in(table: Table, stream: Stream, end: str | None, episode: str | None) -> Iterable[tuple[str, Label | str]]:
    """Each row's episode and label. Text in place of a label says what is wrong with the row."""
    episode = None if episode == EVERY_EPISODE else episode
    for column in (*stream.time_columns, end, stream.label, episode):
        if column:
            table.require(column)
    chunk = table.read()
    yield from (("", f"{table.name}, line {line}: {problem}") for line, problem in chunk.bad)
    starts = stamp_cells(chunk, stream) if stream.time else None
    ends = stamp_cells(chunk, replace(stream, time=end, time_parts=())) if end else None
    written = label_text(chunk, stream.label or "").fill_null("")
    texts = (pc.utf8_lower(written) if stream.lower_labels else written).to_pylist()
    names = chunk.text(episode).fill_null("").to_pylist() if episode else [EVERY_EPISODE] * len(chunk)
    wanted = "a date" if stream.unit == "iso" else f"a time in {stream.unit}"
    for row, (name, text) in enumerate(zip(names, texts, strict=True)):
        label = Label(int(starts.values[row]) if starts else ALWAYS, int(ends.values[row]) if ends else None, text)
        if starts and not starts.present[row]:
            yield name, f"{chunk.place(row, stream.time)}: this is not {wanted}"
        elif ends and not ends.present[row]:
            yield name, f"{chunk.place(row, end or '')}: this is not {wanted}"
        elif label.end_ns is not None and label.end_ns < label.start_ns:
            yield name, f"{chunk.place(row, end or '')}: the label ends before it starts"
        else:
            yield name, label


def labels_of(pieces: Iterable[Readings], stream: Stream) -> list[Label]:
    """Of a topic. If it has a field, that is each label's duration."""
    labels = []
    for piece in pieces:
        lasts_ns = piece.values[0] * 1e9 if stream.fields else np.full(len(piece), np.nan)
        rows = zip(piece.t_ns.tolist(), lasts_ns.tolist(), piece.labels.fill_null("").to_pylist(), strict=True)
        labels += [Label(t_ns, t_ns + round(ns) if 0 < ns < 2**62 else None, text) for t_ns, ns, text in rows]
    return labels


def names_of(episode: Episode | EpisodeLocation) -> set[str]:
    """Every name by which a table of labels may refer to the episode."""
    words = episode.path.parts if episode.path else ()
    names = {f"{episode.host_id}/{episode.episode_id}", episode.episode_id}
    names |= {"/".join(words[-count:]) for count in range(1, len(words))}
    names |= {episode.group, episode.group.rpartition("/")[2]} if episode.group else set()
    return set(map(plain_path, names))


class SharedLabels:
    """One table of labels for all episodes. A row names its episode by key, by id, or by its file's name or path."""

    def __init__(self, spec: Spec, folders: Sequence[Path]) -> None:
        """The table's path counts from the first of the `folders` in which it is found."""
        stream = spec.labelling.shared
        assert stream and stream.file
        named = path_of(stream.file).expanduser()
        paths = [named] if is_in_bucket(named) else [folder / named for folder in folders]
        self.path = next((path for path in paths if path.is_file()), paths[0])
        self._by_name: defaultdict[str, list[tuple[int, Label]]] = defaultdict(list)
        self._used: set[str] = set()
        table = open_stream_table(self.path, str(self.path), stream)
        for row, (name, label) in enumerate(labels_in(table, stream, spec.labelling.end, spec.labelling.episode)):
            if isinstance(label, str):
                raise Refused(f"{label}. Mend or remove that row.")
            self._by_name[plain_path(name)].append((row, label))

    def of(self, episode: Episode | EpisodeLocation) -> list[Label]:
        """In the table's order."""
        found = ({EVERY_EPISODE} | names_of(episode)) & self._by_name.keys()
        self._used |= found
        return [label for _, label in sorted(row for name in found for row in self._by_name[name])]

    def unused(self) -> list[str]:
        """The names that no episode has had so far."""
        return [name for name in self._by_name if name not in self._used]
