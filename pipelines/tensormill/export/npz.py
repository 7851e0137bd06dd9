"""npz files that plain `np.load` reads. Equal arrays always give equal bytes."""

import io
import logging
import zipfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tensormill.export.arrays import LazyArray, TextArray
from tensormill.export.sizes import padding_warning

_PIECE_BYTES = 16 << 20


def write_npz(path: Path, arrays: Sequence[LazyArray]) -> None:
    """Uncompressed, a piece at a time, so that any size fits in memory."""
    for text in (array for array in arrays if isinstance(array, TextArray)):
        if warning := padding_warning(text.name, text.shape[0], text.dtype.itemsize // 4, text.characters):
            logging.getLogger("tensormill").warning(warning)
    with zipfile.ZipFile(path, "w") as archive:
        for array in arrays:
            with archive.open(zipfile.ZipInfo(f"{array.name}.npy"), "w", force_zip64=True) as member:
                member.write(npy_header(array.dtype, array.shape))
                for start, stop in array.ranges(_PIECE_BYTES):
                    member.write(bytes_of(np.asarray(array.read(start, stop), array.dtype)))


def npy_header(dtype: np.dtype[Any], shape: tuple[int, ...]) -> bytes:
    header = io.BytesIO()
    fields = {
        "descr": np.lib.format.dtype_to_descr(dtype),
        "fortran_order": False,
        "shape": tuple(map(int, shape)),
    }
    np.lib.format.write_array_header_1_0(header, fields)
    return header.getvalue()


def bytes_of(array: NDArray[Any]) -> memoryview:
    return np.ascontiguousarray(array).reshape(-1).view(np.uint8).data
