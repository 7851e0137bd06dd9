"""Croissant 1.1 metadata for Parquet shards, with a record set for each split."""

from collections.abc import Iterator
from typing import Any
from urllib.parse import quote

import numpy as np
import pyarrow as pa

from tensormill.dataset.nested import is_list
from tensormill.dataset.schema import Field, arrow_type
from tensormill.export.sharded.contract import Contents, Layout

Json = dict[str, Any]

_TERMS = (
    "arrayShape citeAs column containedIn equivalentProperty extract field fileObject fileProperty fileSet format "
    "includes isArray isLiveDataset jsonPath key md5 parentField path recordSet references regex repeated replace "
    "samplingRate separator source subField transform"
)
_CONTEXT = {
    "@language": "en",
    "@vocab": "https://schema.org/",
    "sc": "https://schema.org/",
    "cr": "http://mlcommons.org/croissant/",
    "rai": "http://mlcommons.org/croissant/RAI/",
    "dct": "http://purl.org/dc/terms/",
    "conformsTo": "dct:conformsTo",
    "data": {"@id": "cr:data", "@type": "@json"},
    "dataType": {"@id": "cr:dataType", "@type": "@vocab"},
    "examples": {"@id": "cr:examples", "@type": "@json"},
    "name": {"@container": "@language"},
    "description": {"@container": "@language"},
    **{term: f"cr:{term}" for term in _TERMS.split()},
}


class _Indescribable(Exception):
    """A value that no JSON path of Croissant's reader reaches."""


def croissant_of(contents: Contents) -> Json:
    files = [
        {
            "@type": "cr:FileSet",
            "@id": f"{split}-files",
            "encodingFormat": "application/x-parquet",
            "includes": f"data/{split}-*.parquet",
        }
        for split in contents.splits
    ]
    return {
        "@context": _CONTEXT,
        "@type": "sc:Dataset",
        "conformsTo": "http://mlcommons.org/croissant/1.1",
        "name": contents.title,
        "description": f"Built by tensormill's {contents.pipeline} pipeline. Its digest is {contents.digest}.",
        "distribution": files,
        "recordSet": [_record_set(split, contents.layout) for split in contents.splits],
    }


def real_parts(field: Field) -> Field:
    """An array as Parquet holds it: a complex number is a list of its two parts."""
    if np.dtype(field.dtype).kind != "c":
        return field
    return Field(np.empty(0, field.dtype).real.dtype.name, (*field.shape, 2))


def dtype_name(kind: pa.DataType) -> str:
    """As numpy and the datasets library spell a type that is not nested."""
    return f"float{kind.bit_width}" if pa.types.is_floating(kind) else str(kind).removesuffix("[day]")


def _record_set(split: str, layout: Layout) -> Json:
    fields, left_out = [], []
    for name in layout.fields:
        try:
            fields.append(_field(split, name, layout))
        except _Indescribable:
            left_out.append(name)
    note = {"description": f"The files have more columns, too nested to describe here: {', '.join(left_out)}."}
    return {"@type": "cr:RecordSet", "@id": split, "name": split, **(note if left_out else {}), "field": fields}


def _field(split: str, name: str, layout: Layout) -> Json:
    field, own_id = layout.fields[name], f"{split}/{quote(name, safe='')}"
    head = {"@type": "cr:Field", "@id": own_id, "name": name}
    source = {"fileSet": {"@id": f"{split}-files"}, "extract": {"column": name}}
    if name in layout.images:
        return head | {"dataType": "sc:ImageObject", "source": source | {"transform": {"jsonPath": "bytes"}}}
    if field.is_array:
        field = real_parts(field)
        return head | _values(pa.from_numpy_dtype(np.dtype(field.dtype)), field.shape) | {"source": source}
    kind, shape = _inside_lists(arrow_type(field.dtype))
    if not pa.types.is_struct(kind):
        return head | _values(kind, shape) | {"source": source}
    leaves = [
        {
            "@type": "cr:Field",
            "@id": "/".join([own_id, *(quote(key, safe="") for key in keys)]),
            **values,
            "source": source | {"transform": {"jsonPath": ".".join(f"'{key}'" for key in keys)}},
        }
        for keys, values in _leaves(kind)
    ]
    if len(shape) > 1 or not leaves:
        raise _Indescribable
    return head | _array(shape) | {"subField": leaves}


def _leaves(struct: pa.DataType) -> Iterator[tuple[list[str], Json]]:
    """The keys that lead to each value of a dict, and the value's description."""
    for child in struct:
        kind, shape = _inside_lists(child.type)
        if child.name in ("", "*") or {"'", "\\"} & set(child.name) or (shape and pa.types.is_struct(kind)):
            raise _Indescribable
        if pa.types.is_struct(kind):
            yield from (([child.name, *keys], values) for keys, values in _leaves(kind))
        else:
            yield [child.name], _values(kind, shape)


def _inside_lists(kind: pa.DataType) -> tuple[pa.DataType, tuple[None, ...]]:
    shape: tuple[None, ...] = ()
    while is_list(kind):
        kind, shape = kind.value_type, (*shape, None)
    return kind, shape


def _values(kind: pa.DataType, shape: tuple[int | None, ...]) -> Json:
    if pa.types.is_integer(kind) or pa.types.is_floating(kind):
        data_type = "cr:" + dtype_name(kind).capitalize().replace("Uint", "UInt")
    elif pa.types.is_temporal(kind):
        data_type = "sc:Date" if pa.types.is_date(kind) else "sc:DateTime"
    else:
        data_type = "sc:Boolean" if pa.types.is_boolean(kind) else "sc:Text"
    return {"dataType": data_type, **_array(shape)}


def _array(shape: tuple[int | None, ...]) -> Json:
    return {"isArray": True, "arrayShape": ",".join(str(-1 if n is None else n) for n in shape)} if shape else {}
