"""A folder that `datasets.load_dataset` opens: Parquet shards, and a dataset card that gives their features."""

import json
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from tensormill.dataset.nested import as_lists, for_parquet, is_list
from tensormill.dataset.rows import Ragged
from tensormill.dataset.schema import Field, arrow_type
from tensormill.export.sharded.contract import Contents, Layout, ShardedExport
from tensormill.export.sharded.croissant import croissant_of, dtype_name, real_parts
from tensormill.export.sharded.images import png_of
from tensormill.export.sharded.reading import PIECE_BYTES, Piece

_IMAGE = pa.struct({"bytes": pa.binary(), "path": pa.string()})
_MOST_AXES = 5  # The library's array features are Array2D to Array5D.


def _write(path: Path, pieces: Iterable[Piece], layout: Layout) -> None:
    groups = _row_groups(_table(piece, layout) for piece in pieces)
    first = next(groups)
    # With this, a shard that is loaded without the card still has images.
    features = {"info": {"features": {name: {"_type": "Image"} for name in layout.images}}}
    schema = first.schema.with_metadata({"huggingface": json.dumps(features)})
    # Dictionaries do little for the values of arrays, and take most of the time.
    columns = [name for name, field in layout.fields.items() if not field.is_array]
    with pq.ParquetWriter(path, schema, compression="zstd", use_dictionary=columns, write_page_index=True) as writer:
        writer.write_table(first)
        for group in groups:
            writer.write_table(group)


def _row_groups(tables: Iterable[pa.Table]) -> Iterator[pa.Table]:
    """The pieces of a small split have few rows each, so they are joined."""
    waiting, nbytes = [], 0
    for table in tables:
        waiting.append(table)
        if (nbytes := nbytes + table.nbytes) >= PIECE_BYTES // 2:
            yield pa.concat_tables(waiting)
            waiting, nbytes = [], 0
    if waiting:
        yield pa.concat_tables(waiting)


def _table(piece: Piece, layout: Layout) -> pa.Table:
    columns = {name: for_parquet(column) for name, column in piece.rows.columns.items()}
    for name, array in piece.rows.arrays.items():
        columns[name] = _images(array, name in layout.channels_first) if name in layout.images else as_lists(array)
    return pa.table({name: columns[name] for name in layout.fields})


def _images(array: Ragged, channels_first: bool) -> pa.Array:
    files = [None if one is None else {"bytes": png_of(one, channels_first=channels_first)} for one in array]
    return pa.array(files, _IMAGE)


def _depends(layout: Layout) -> Any:
    """Parquet's lists have no fixed sizes, so shapes are only in the card."""
    types = [(name, field.dtype, len(field.shape)) for name, field in layout.fields.items()]
    return [layout.images, layout.channels_first, types]


def _describe(contents: Contents) -> tuple[str, str]:
    return _card(contents), json.dumps(croissant_of(contents), indent=1, ensure_ascii=False) + "\n"


def _card(contents: Contents) -> str:
    import yaml

    fields, splits = contents.layout.fields, contents.splits
    rows = {split: sum(shard.rows for shard in shards) for split, shards in splits.items()}
    files = [{"split": split, "path": [shard.path for shard in shards]} for split, shards in splits.items()]
    header = {
        "pretty_name": contents.title,
        "tags": ["tensormill", "croissant"],
        "configs": [{"config_name": "default", "data_files": files}],
        "dataset_info": {
            "features": [{"name": name, **_feature(name, contents)} for name in fields],
            "splits": [
                {"name": split, "num_bytes": sum(shard.nbytes for shard in shards), "num_examples": rows[split]}
                for split, shards in splits.items()
            ],
        },
    }
    lines = [
        f"---\n{yaml.safe_dump(header, sort_keys=False)}---\n",
        f"# {_plain(contents.title)}\n",
        f"Built by tensormill's {_plain(contents.pipeline)} pipeline. The digest of its rows is `{contents.digest}`. "
        "[croissant.json](croissant.json) has its Croissant metadata.\n",
        "| Split | Rows | Shards |\n|---|---|---|",
        *(f"| {_plain(split)} | {rows[split]:,} | {len(shards):,} |" for split, shards in splits.items()),
        "\n| Field | Type |\n|---|---|",
        *(f"| {_plain(name)} | {_plain(str(field))} |" for name, field in fields.items()),
    ]
    if isinstance(channels := contents.info.get("channel_names"), list):
        lines.append(f"\nThe channels are, in order: {', '.join(_plain(str(name)) for name in channels)}.")
    return "\n".join(lines) + "\n"


def _plain(text: str) -> str:
    """Text that Markdown shows as it is."""
    return "".join(f"\\{one}" if one in "\\`*_[]<>|&#~$" else one if one.isprintable() else " " for one in text)


def _feature(name: str, contents: Contents) -> dict[str, Any]:
    """A field in the YAML of dataset cards."""
    field = contents.layout.fields[name]
    if name in contents.layout.images:
        return {"dtype": "image"}
    if name in contents.classes:
        return {"dtype": {"class_label": {"names": {str(n): one for n, one in enumerate(contents.classes[name])}}}}
    if not field.is_array:
        return _of_type(for_parquet(pa.array([], arrow_type(field.dtype))).type)
    return _of_array(real_parts(field), name in contents.layout.optional)


def _of_array(field: Field, optional: bool) -> dict[str, Any]:
    """The library's arrays may vary only in their first axis, and it reads a missing one as NaN. Others are lists."""
    rank, dtype = len(field.shape), np.dtype(field.dtype).name
    if 1 < rank <= _MOST_AXES and all(field.shape[1:]) and field.shape[0] != 0 and not optional:
        return {"dtype": {f"array{rank}_d": {"shape": list(field.shape), "dtype": dtype}}}
    feature: dict[str, Any] = {"dtype": dtype}
    for _ in field.shape:
        feature = {"list": feature}
    return feature | ({"length": field.shape[0]} if rank == 1 and field.shape[0] and not optional else {})


def _of_type(kind: pa.DataType) -> dict[str, Any]:
    if is_list(kind):
        return {"list": _of_type(kind.value_type)}
    if pa.types.is_struct(kind):
        return {"struct": [{"name": child.name, **_of_type(child.type)} for child in kind]}
    return {"dtype": dtype_name(kind)}


HUGGINGFACE = ShardedExport(
    "huggingface", "data/{split}-{number}.parquet", ("README.md", "croissant.json"), _write, _depends, _describe
)
