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

_PIECE_BYTES, _CACHED_BYTES = 16 << 20, 256 << 10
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
        name, header = f"{key}.npy".encode(), _npy_header(array.dtype, array.shape)
        pieces, crc = _deflated(header, array)
        size = sum(map(len, pieces))
        # Version 2.0, UTF-8 name, deflated, 1980-01-01 00:00, and no extra field.
        record = struct.pack("<5H3I2H", 20, 0x800, 8, 0, 33, crc, size, len(header) + array.nbytes, len(name), 0)
        yield b"PK\3\4" + record + name
        yield from pieces
        directory.append(b"PK\1\2\x14\0" + record + struct.pack("<3H2I", 0, 0, 0, 0, offset) + name)
        offset += 4 + len(record) + len(name) + size
    yield from directory
    yield b"PK\5\6" + struct.pack("<4H2IH", 0, 0, len(arrays), len(arrays), sum(map(len, directory)), offset, 0)


def _deflated(header: bytes, array: NDArray[Any]) -> tuple[list[bytes], int]:
    """With the CRC. A strided view, such as overlapping windows, is laid out a cache-sized piece at a time."""
    deflater, rows = isal_zlib.compressobj(2, wbits=-15), np.atleast_1d(array)
    pieces, crc = [deflater.compress(header)], isal_zlib.crc32(header)
    step = max(1, _CACHED_BYTES // max(1, rows[:1].nbytes))
    for start in range(0, len(rows), step):
        data = _bytes_of(rows[start : start + step])
        pieces.append(deflater.compress(data))
        crc = isal_zlib.crc32(data, crc)
    return [*pieces, deflater.flush()], crc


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
