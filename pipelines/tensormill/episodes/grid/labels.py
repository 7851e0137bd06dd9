"""From an episode's labels to its phase changes and events."""

import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from tensormill.episodes.grid.clocks import Span, disagreeing_labels
from tensormill.episodes.grid.windows import UNLABELLED, snapped
from tensormill.episodes.rejected import Rejected
from tensormill.episodes.spec.model import Spec
from tensormill.episodes.streams.label_tables import ALWAYS, Label
from tensormill.episodes.streams.readings import Readings
from tensormill.toolkit import nearest

UNKNOWN_LABEL = "unknown_label"
_NO_LABEL = ("", "nan", "na", "n/a", "#n/a", "null", "-")
_TRUTHS = {"false": Decimal(0), "true": Decimal(1)}
_FAR_NS, _NO_END = 2**62, 2**63 - 1

Integers = NDArray[np.int64]


@dataclass(frozen=True)
class Timeline:
    """Labels in order of their starts. Each array is [labels]; `ends_ns` is None if none of them has an end."""

    starts_ns: Integers
    indexes: Integers
    ends_ns: Integers | None = None

    def counted_from(self, t0_ns: int) -> "Timeline":
        """On the streams' clock, of labels whose times count from t0."""

        def moved(t_ns: Integers, unmoved: int) -> Integers:
            near_ns = t_ns.clip(ALWAYS - min(t0_ns, 0), _NO_END - max(t0_ns, 0))  # or it would overflow
            return np.where(t_ns == unmoved, t_ns, near_ns + t0_ns)

        ends_ns = None if self.ends_ns is None else moved(self.ends_ns, _NO_END)
        return Timeline(moved(self.starts_ns, ALWAYS), self.indexes, ends_ns)

    def events(self, t0_ns: int, spec: Spec) -> Integers:
        """[labels, 2]: ns after t0, and class index."""
        return np.stack([_after(self.starts_ns, t0_ns, spec), self.indexes], axis=1)

    def phases(self, t0_ns: int, spec: Spec) -> Integers:
        """[changes, 2]: ns after t0, and the class index from then on, which may be -1 after an interval."""
        t_ns, indexes, default = _after(self.starts_ns, t0_ns, spec), self.indexes, spec.labelling.default
        if self.ends_ns is not None:
            t_ns, indexes = _painted(t_ns, _after(self.ends_ns, t0_ns, spec), indexes, default)
        if default != UNLABELLED:
            t_ns, indexes = np.append(-_FAR_NS, t_ns), np.append(default, indexes)
        changes = np.diff(indexes, prepend=UNLABELLED) != 0
        return np.stack([t_ns[changes], indexes[changes]], axis=1)

    def clock_fault(self, episode: Span) -> dict[str, str]:
        """If every label lies outside the episode. A single phase that starts before it is ordinary."""
        starts = self.starts_ns
        ends = starts if self.ends_ns is None else np.where(self.ends_ns == _NO_END, starts, self.ends_ns)
        if not len(starts) or starts[0] == ALWAYS or ((starts <= episode[1]) & (ends >= episode[0])).any():
            return {}
        if self.ends_ns is None and np.count_nonzero(starts < episode[0]) == 1:
            return {}
        return disagreeing_labels((int(starts[0]), int(ends.max())), episode)


def timeline_of_rows(pieces: Iterable[Readings], classes: Sequence[str], *, is_column: bool) -> Timeline:
    """Of rows in order. In a label column, a row without a label, or with the one before, changes nothing."""
    stamps, found = [np.empty(0, np.int64)], [np.empty(0, np.int64)]
    for piece in pieces:
        t_ns, indexes = piece.t_ns, class_indexes(piece.labels, classes, blanks=is_column)
        if is_column:
            t_ns, indexes = t_ns[indexes != UNLABELLED], indexes[indexes != UNLABELLED]
            changes = np.diff(indexes, prepend=np.append(UNLABELLED, found[-1])[-1]) != 0
            t_ns, indexes = t_ns[changes], indexes[changes]
        if len(t_ns):
            stamps.append(t_ns)
            found.append(indexes)
    return Timeline(np.concatenate(stamps), np.concatenate(found))


def timeline_of(labels: Sequence[Label], classes: Sequence[str], *, blanks: bool = False) -> Timeline:
    """Of labels in any order. Of two with one start, the later in the list wins."""
    labels = sorted(labels, key=lambda label: label.start_ns)
    indexes = class_indexes(pa.array([label.text for label in labels], pa.string()), classes, blanks=blanks)
    starts = np.array([label.start_ns for label in labels], np.int64)
    ends = np.array([_NO_END if label.end_ns is None else label.end_ns for label in labels], np.int64)
    kept = indexes != UNLABELLED
    return Timeline(starts[kept], indexes[kept], ends[kept] if (ends != _NO_END).any() else None)


def meaning_of(label: str) -> str | Decimal | None:
    """Equal for the spellings of an accent, or of a number (1, 1.0, "1,0", TRUE). None where there is no label."""
    if (lower := label.strip().lower()) in _NO_LABEL:
        return None
    try:
        number = _TRUTHS[lower] if lower in _TRUTHS else Decimal(lower.replace(",", "."))
    except ArithmeticError:
        return unicodedata.normalize("NFC", label)
    return number if number.is_finite() else label


def class_indexes(labels: Any, classes: Sequence[str], *, blanks: bool) -> Integers:
    """[rows], of Arrow text. If `blanks` are allowed, as in a label column, a row without a label gets -1."""
    by_text = {name: index for index, name in enumerate(classes)}
    by_meaning = {meaning_of(name): index for name, index in by_text.items() if meaning_of(name) is not None}
    encoded, indexes = labels.fill_null("").dictionary_encode(), []
    for label in encoded.dictionary.to_pylist():
        index = by_text.get(label, by_meaning.get(meaning_of(label), UNLABELLED))
        if index == UNLABELLED and not (blanks and meaning_of(label) is None):
            raise Rejected(UNKNOWN_LABEL, f'"{label:.60}" is not among the classes; {nearest(label[:60], classes)}')
        indexes.append(index)
    return np.array(indexes, np.int64).take(np.asarray(encoded.indices))


def _after(t_ns: Integers, t0_ns: int, spec: Spec) -> Integers:
    near_ns = t_ns.clip(max(t0_ns - _FAR_NS, -(2**63)), min(t0_ns + _FAR_NS, 2**63 - 1))  # or it would overflow
    return snapped(near_ns - t0_ns, spec.windowing.hz, spec.tolerance_ns)


def _painted(starts: Integers, ends: Integers, indexes: Integers, default: int) -> tuple[Integers, Integers]:
    """Each start and end, and the class from there on. Intervals are laid down in order, so the later start wins."""
    edges = np.unique(np.concatenate([starts, ends]))
    classes = np.full(len(edges), default)
    for first, stop, index in zip(edges.searchsorted(starts), edges.searchsorted(ends), indexes, strict=True):
        classes[first:stop] = index
    return edges, classes
