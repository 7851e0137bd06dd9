"""A hash of each row's content. It depends on that row alone, and no Python bytecode runs for a row."""

from collections.abc import Iterable, Mapping, Sequence
from operator import attrgetter
from typing import Any

import numpy as np
import pyarrow as pa
from xxhash import xxh3_64_intdigest

from tensormill.dataset import nested
from tensormill.dataset.digest import Hashes, item_digests, mix

_NULL = np.uint64(0x9E3779B97F4A7C15)


def of_bytes(values: Iterable[Any], count: int) -> Hashes:
    return np.fromiter(map(xxh3_64_intdigest, values), np.uint64, count)


def of_fields(hashes: Mapping[str, Hashes], count: int) -> Hashes:
    """[rows]: the hashes of each row's fields as one, which covers their names but not their order."""
    total = np.zeros(count, np.uint64)
    for name, values in hashes.items():
        total += mix(values + _salt(name))
    return mix(total)


def of_column(column: pa.Array) -> Hashes:
    """[rows]: of values and their type. Arrow's layouts of the same values, such as large_string, hash alike."""
    column = decoded(column)
    kind, count = column.type, len(column)
    if pa.types.is_map(kind):
        return of_column(column.cast(pa.list_(pa.struct([kind.key_field, kind.item_field]))))
    if nested.is_list(kind):
        lengths = nested.list_lengths(column)
        hashes = mix(item_digests(of_column(column.flatten()), lengths) + lengths.astype(np.uint64) + _salt("list"))
    elif pa.types.is_struct(kind):
        hashes = of_fields({name: of_column(one) for name, one in nested.children_of(column).items()}, count)
    elif pa.types.is_null(kind):
        hashes = np.zeros(count, np.uint64)
    elif kind == pa.bool_():
        hashes = of_column(column.cast(pa.uint8())) + _salt("bool")
    elif "string" in str(kind) or "binary" in str(kind):
        hashes = of_bytes(column.cast(pa.large_binary()).fill_null(b"").to_numpy(zero_copy_only=False), count)
        hashes += _salt("string" if "string" in str(kind) else "binary")
    elif kind.bit_width <= 64:
        bits = column.view(f"uint{kind.bit_width}").fill_null(0).to_numpy()
        hashes = mix(bits.astype(np.uint64) + _salt(str(kind)))
    else:
        hashes = of_column(column.cast(pa.string())) + _salt("decimal")
    if column.null_count:
        hashes[nested.null_mask(column)] = _NULL
    return hashes


def of_arrays(arrays: Sequence[Any], dtype: str) -> Hashes:
    """[rows]: of each array's type, shape and values. A row may have None in place of an array."""
    arrays = list(arrays)
    if type(None) in set(map(type, arrays)):
        hashes = np.full(len(arrays), _NULL)
        there = [place for place, one in enumerate(arrays) if one is not None]
        hashes[there] = of_arrays([arrays[place] for place in there], dtype)
        return hashes
    hashes = of_bytes(map(np.ndarray.tobytes, arrays), len(arrays)) + _salt(dtype)
    for sizes in np.array(list(map(attrgetter("shape"), arrays)), np.uint64).T:
        hashes = mix(hashes) + sizes
    return hashes


def as_hex(hashes: Hashes) -> pa.Array:
    """Each hash as 16 hexadecimal digits."""
    digits = pa.py_buffer(hashes.astype(">u8").tobytes().hex().encode())
    return pa.Array.from_buffers(pa.binary(16), len(hashes), [None, digits]).cast(pa.binary()).view(pa.string())


def decoded(column: pa.Array) -> pa.Array:
    """The plain values of a column that has a dictionary or an extension type."""
    if isinstance(column, pa.ExtensionArray):
        return decoded(column.storage)
    return decoded(column.dictionary_decode()) if pa.types.is_dictionary(column.type) else column


def _salt(text: str) -> np.uint64:
    return np.uint64(xxh3_64_intdigest(text.encode(errors="surrogatepass")))
