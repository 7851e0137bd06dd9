"""Arrays that are too large for memory, such as the rows of one very long item.

A paged array is mapped from a temporary file. Its pages count as the process's memory only until they are released,
and come back from the file when they are next used. The engine stores such an array without copying it.
"""

import math
import mmap
import os
import tempfile
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

SLICE_BYTES = 32 << 20


class _Pages(mmap.mmap):
    """A shared mapping of a file of ours, so releasing its pages loses nothing."""


def paged_array(shape: tuple[int, ...], dtype: DTypeLike) -> NDArray[Any]:
    """Zeros in a temporary file. Fill it a slice at a time, with `release_pages` after each."""
    size = max(1, math.prod(shape) * np.dtype(dtype).itemsize)
    with tempfile.TemporaryFile(prefix="tensormill-") as file:
        file.truncate(size)
        if hasattr(os, "posix_fallocate"):  # A full disk is then an error here, and not a crash at some later write.
            os.posix_fallocate(file.fileno(), 0, size)
        return np.ndarray(shape, dtype, _Pages(file.fileno(), size))


def release_pages(array: NDArray[Any]) -> None:
    """Give back the memory of a paged array, or of the one that this is a view of. Any other array is left alone."""
    if (pages := _pages_of(array)) is not None:
        pages.madvise(mmap.MADV_DONTNEED)


def is_paged(array: NDArray[Any]) -> bool:
    return _pages_of(array) is not None


def slices_of(array: NDArray[Any]) -> Iterator[NDArray[Any]]:
    """A paged array in consecutive slices, each released when the next is asked for. Any other array comes whole."""
    if not is_paged(array):
        yield array
        return
    step = max(1, SLICE_BYTES // max(1, array[:1].nbytes))
    for start in range(0, len(array), step):
        yield array[start : start + step]
        release_pages(array)


def _pages_of(array: Any) -> _Pages | None:
    while isinstance(array, np.ndarray):
        array = array.base
    return array if isinstance(array, _Pages) else None
