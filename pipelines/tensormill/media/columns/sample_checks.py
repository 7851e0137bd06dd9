"""Check what a decoder returned against what a column holds."""

import operator
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from tensormill import Refused


@dataclass(frozen=True)
class SampleType:
    shape: tuple[int, ...]
    dtype: np.dtype[Any]

    def __str__(self) -> str:
        return f"{self.dtype.name}{list(self.shape)}"

    def conformed(self, sample: NDArray[Any]) -> NDArray[Any]:
        """Floats may be rounded to narrower floats. No other value may change, and nothing is broadcast."""
        if sample.shape != self.shape:
            raise ValueError(f"the decoder returned {type_of(sample)}, but the column's sample_shape is {self.shape}")
        if sample.dtype == self.dtype:
            return sample
        with np.errstate(all="ignore"):
            cast = (sample if self.dtype.kind == "c" else sample.real).astype(self.dtype)
        if sample.dtype.kind == self.dtype.kind and self.dtype.kind in "fc":
            kept = np.isfinite(cast) == np.isfinite(sample)
        else:
            kept = (cast == sample) | (np.isnan(cast) & np.isnan(sample))
        if not kept.all():
            raise ValueError(
                f"the decoder returned {type_of(sample)}, whose value {sample[~kept].flat[0]} does not fit "
                f"the column's dtype {self.dtype.name}. Convert it in the decoder, or give another dtype"
            )
        return cast

    def filled(self, value: float) -> NDArray[Any]:
        try:
            return self.conformed(np.full(self.shape, value))
        except ValueError:
            raise ValueError(f"fill_value {value!r} does not fit the column's dtype {self.dtype.name}") from None


def declared_type(shape: Sequence[int], dtype: DTypeLike) -> SampleType:
    declared = SampleType(
        tuple(map(operator.index, shape if np.ndim(shape) else np.atleast_1d(shape))), np.dtype(dtype)
    )
    if min(declared.shape, default=0) < 0 or declared.dtype.kind not in "biufc":
        raise Refused(f"a cache cannot hold samples of {declared}. Give sizes from 0 up, and a dtype of numbers.")
    return declared


def type_of(sample: NDArray[Any]) -> SampleType:
    return SampleType(sample.shape, sample.dtype)


def as_sample(returned: Any) -> NDArray[Any]:
    """A copy, since a decoder may use its buffer again."""
    sample = np.asarray(returned).copy()
    if sample.dtype.kind not in "biufc":
        raise ValueError(f"the decoder returned {returned!r:.60}, not an array of numbers")
    return sample
