"""npz files that plain `np.load` reads. Equal arrays always give equal bytes."""

import io
import struct
import zipfile
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from isal import isal_zlib
from numpy.typing import NDArray

from tensormill.export.arrays import LazyArray

_PIECE_BYTES = 16 << 20
_ZIP32_LIMIT = 2**31


def write_npz(path: Path, arrays: Sequence[LazyArray]) -> None:
    """Uncompressed, a piece at a time, so that any size fits in memory."""
    with zipfile.ZipFile(path, "w") as archive:
        for array in arrays:
            with archive.open(zipfile.ZipInfo(f"{array.name}.npy"), "w", force_zip64=True) as member:
                member.write(_npy_header(array.dtype, array.shape))
                for start, stop in array.ranges(_PIECE_BYTES):
                    member.write(_bytes_of(np.asarray(array.read(start, stop), array.dtype)))


def compressed_npz(arrays: Mapping[str, NDArray[Any]]) -> Iterator[bytes]:
    """The pieces of a compressed npz of arrays that are in memory.

    ISA-L deflates ten times faster than zlib, and zipfile cannot be told to use it, so the zip records are
    written here. They are the 32-bit ones; larger arrays go through numpy.
    """
    if sum(array.nbytes for array in arrays.values()) >= _ZIP32_LIMIT:
        buffer = io.BytesIO()
        np.savez_compressed(buffer, allow_pickle=False, **arrays)
        yield buffer.getvalue()
        return
    directory, offset = [], 0
    for key, array in arrays.items():
        name, header, data = f"{key}.npy".encode(), _npy_header(array.dtype, array.shape), _bytes_of(array)
        deflater = isal_zlib.compressobj(1, wbits=-15)
        pieces = [deflater.compress(header), deflater.compress(data), deflater.flush()]
        crc, size = isal_zlib.crc32(data, isal_zlib.crc32(header)), sum(map(len, pieces))
        # Version 2.0, UTF-8 name, deflated, 1980-01-01 00:00, and no extra field.
        record = struct.pack("<5H3I2H", 20, 0x800, 8, 0, 33, crc, size, len(header) + len(data), len(name), 0)
        yield b"PK\3\4" + record + name
        yield from pieces
        directory.append(b"PK\1\2\x14\0" + record + struct.pack("<3H2I", 0, 0, 0, 0, offset) + name)
        offset += 4 + len(record) + len(name) + size
    yield from directory
    yield b"PK\5\6" + struct.pack("<4H2IH", 0, 0, len(arrays), len(arrays), sum(map(len, directory)), offset, 0)


def _npy_header(dtype: np.dtype[Any], shape: tuple[int, ...]) -> bytes:
    header = io.BytesIO()
    fields = {
        "descr": np.lib.format.dtype_to_descr(dtype),
        "fortran_order": False,
        "shape": tuple(map(int, shape)),
    }
    np.lib.format.write_array_header_1_0(header, fields)
    return header.getvalue()


def _bytes_of(array: NDArray[Any]) -> memoryview:
    return np.ascontiguousarray(array).reshape(-1).view(np.uint8).data
