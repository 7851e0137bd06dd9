"""From the labels of rows to an episode's phase changes."""

import unicodedata
from collections.abc import Sequence
from decimal import Decimal

import numpy as np
from numpy.typing import NDArray

from tensormill.episodes.grid.windows import UNLABELLED
from tensormill.episodes.rejected import Rejected
from tensormill.episodes.streams.readings import Readings
from tensormill.toolkit import nearest

_NO_LABEL = ("", "nan", "na", "n/a", "#n/a", "null", "-")
_TRUTHS = {"false": Decimal(0), "true": Decimal(1)}


def meaning_of(label: str) -> str | Decimal | None:
    """Equal for the spellings of an accent, or of a number (1, 1.0, "1,0", TRUE). None where there is no label."""
    if (lower := label.strip().lower()) in _NO_LABEL:
        return None
    try:
        number = _TRUTHS[lower] if lower in _TRUTHS else Decimal(lower.replace(",", "."))
    except ArithmeticError:
        return unicodedata.normalize("NFC", label)
    return number if number.is_finite() else label


def class_indexes(readings: Readings, classes: Sequence[str], *, blanks: bool) -> NDArray[np.int64]:
    """[rows]. If `blanks` are allowed, as in a label column, a row without a label gets -1."""
    by_text = {name: index for index, name in enumerate(classes)}
    by_meaning = {meaning_of(name): index for name, index in by_text.items() if meaning_of(name) is not None}
    encoded, indexes = readings.labels.fill_null("").dictionary_encode(), []
    for label in encoded.dictionary.to_pylist():
        index = by_text.get(label, by_meaning.get(meaning_of(label), UNLABELLED))
        if index == UNLABELLED and not (blanks and meaning_of(label) is None):
            raise Rejected("unknown_label", f'"{label:.60}" is not among the classes; {nearest(label[:60], classes)}')
        indexes.append(index)
    return np.array(indexes, np.int64).take(np.asarray(encoded.indices))


def phase_changes(t_ns: NDArray[np.int64], indexes: NDArray[np.int64], t0_ns: int) -> NDArray[np.int64]:
    """[changes, 2]: ns after t0, and class index. A row without a label, or with the one before, changes nothing."""
    t_ns, indexes = t_ns[indexes != UNLABELLED], indexes[indexes != UNLABELLED]
    changes = np.diff(indexes, prepend=UNLABELLED) != 0
    near_ns = t_ns[changes].clip(max(t0_ns - 2**62, -(2**63)), min(t0_ns + 2**62, 2**63 - 1))  # or it would overflow
    return np.stack([near_ns - t0_ns, indexes[changes]], axis=1)
