"""Compressed npz files that plain `np.load` reads. Equal arrays always give equal bytes."""

import io
import struct
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from isal import isal_zlib
from numpy.typing import NDArray

from tensormill.export.npz import bytes_of, npy_header

_CACHED_BYTES = 256 << 10
_ZIP32_LIMIT = 2**31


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
        name, header = f"{key}.npy".encode(), npy_header(array.dtype, array.shape)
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
        data = bytes_of(rows[start : start + step])
        pieces.append(deflater.compress(data))
        crc = isal_zlib.crc32(data, crc)
    return [*pieces, deflater.flush()], crc
