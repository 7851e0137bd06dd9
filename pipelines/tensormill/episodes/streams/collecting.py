"""Read everything that the spec asks of an episode, a piece at a time."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace

from tensormill import Refused
from tensormill.episodes.progress import Progress
from tensormill.episodes.spec.model import Spec, Stream
from tensormill.episodes.store import forms
from tensormill.episodes.store.episode import Episode
from tensormill.episodes.streams import samples
from tensormill.episodes.streams.label_tables import DURATION, Label, labels_in, labels_of
from tensormill.episodes.streams.reading import member_of, open_member, rejection_if_curable, stream_pieces, why_absent
from tensormill.episodes.streams.readings import Readings, bad_rows
from tensormill.episodes.streams.samples import Samples, Spill


@dataclass(frozen=True)
class Collected:
    """`labels` are the rows and faults of the episode's own file or topic of labels.

    Intervals and annotations may share a stamp, so they are in `listed_labels` instead, if their source was found.
    """

    streams: dict[str, Samples]
    labels: Samples | None
    listed_labels: list[Label] | None


def collect(episode: Episode, spec: Spec, progress: Progress) -> Collected:
    spill, labels = Spill(), spec.labels
    if labels and labels.topic == "annotations":
        labels = replace(labels, fields=(DURATION,))
    tables = [*spec.streams.values(), *([labels] if labels and not spec.labelling.end else [])]
    by_stream, listed, rows = {id(table): Samples(table, spill) for table in tables}, None, 0
    for stream, piece in _pieces(episode, tables, spec):
        own = by_stream[id(stream)]
        if isinstance(piece, str):
            own.why_none = piece
            continue
        if stream is labels and stream.topic:
            listed = [*(listed or ()), *labels_of([piece], stream)] if len(piece) else listed
            own.faults |= {reason: found for reason, found in piece.faults.items() if not reason.endswith(DURATION)}
            continue
        own.add(piece)
        rows += len(piece)
        progress.note(f"{rows:,} rows are read")
        if sum(one.held_bytes for one in by_stream.values()) > samples.HELD_BYTES:
            for one in by_stream.values():
                one.spill()
    for one in by_stream.values():
        one.why_none = next(iter(one.faults.values()), "") if not one.why_none else one.why_none
        one.finish()
    streams = {name: by_stream[id(stream)] for name, stream in spec.streams.items()}
    if labels and spec.labelling.end:
        return Collected(streams, *_intervals(episode, labels, spec))
    return Collected(streams, by_stream.get(id(labels)), listed)


def _pieces(episode: Episode, tables: list[Stream], spec: Spec) -> Iterator[tuple[Stream, Readings | str]]:
    recordings = defaultdict(list)
    for stream in tables:
        if not stream.topic:
            yield from ((stream, piece) for piece in stream_pieces(episode, stream, spec))
        elif member := member_of(episode, stream, spec):
            recordings[member].append(stream)
        else:
            yield stream, why_absent(episode, stream)
    for member, streams in recordings.items():
        from tensormill.episodes.streams.topics import read_topics

        if spec.episode_by and episode.group is None:
            is_hdf5 = member.lower().endswith(forms.HDF5)
            why = f'{member} has no group that "episode_by" "{spec.episode_by}" names'
            yield from ((one, why if is_hdf5 else '"episode_by" is for tables and HDF5 files') for one in streams)
        else:
            yield from read_topics(episode, member, streams)


def _intervals(episode: Episode, stream: Stream, spec: Spec) -> tuple[Samples, list[Label] | None]:
    found = Samples(stream)
    found.finish()
    if (member := member_of(episode, stream, spec)) is None:
        found.why_none = why_absent(episode, stream)
        return found, None
    try:
        rows = [
            row for _, row in labels_in(open_member(episode, member, stream, spec), stream, spec.labelling.end, None)
        ]
    except Refused as error:
        found.why_none = rejection_if_curable(error)
        return found, None
    labels, problem = (
        [row for row in rows if not isinstance(row, str)],
        next((r for r in rows if isinstance(r, str)), ""),
    )
    found.faults |= bad_rows(stream, problem) if problem else {}
    found.why_none = problem or f"{member} has no rows"
    return found, labels if labels or not problem else None
