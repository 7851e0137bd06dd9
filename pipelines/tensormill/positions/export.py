"""The usual export: Parquet shards, tensors.h5 and a manifest, with the same rows in the same order."""

import json
import time
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path
from typing import Any
from uuid import uuid4

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from tensormill import Export, Refused
from tensormill.toolkit import LazyArray, StoredDataset, Work, table_of, write_hdf5

SAMPLE_IDX = "sample_idx"

_SHARDS, _TENSORS, _MANIFEST = "parquet", "tensors.h5", "export_manifest.json"
_MOST_CHUNK_BYTES = 1 << 30


@dataclass(frozen=True)
class Sizes:
    write_batch_rows: int
    parquet_shard_rows: int
    hdf5_chunk_rows: int


def usual_export(sizes: Sizes) -> Export:
    return Export(partial(_write, sizes), (f"{_SHARDS}/part-*.parquet", _TENSORS, _MANIFEST), asdict(sizes))


def _write(sizes: Sizes, stored: StoredDataset, folder: Path, work: Work) -> None:
    started = time.monotonic()
    shapes = {key: (len(stored), *shape) for key, shape in stored.info["tensors"]}
    write_hdf5(folder / _TENSORS, _arrays(stored, shapes, sizes.hdf5_chunk_rows), work, _attributes(stored.info))
    starts = range(0, len(stored), sizes.parquet_shard_rows)
    (folder / _SHARDS).mkdir()
    for number, shard in enumerate(work.map("export parquet", partial(_shard, sizes, stored, work.scratch), starts)):
        shard.rename(folder / _SHARDS / f"part-{number:05d}.parquet")
    manifest = {
        "exported_rows": len(stored),
        "errors_skipped": stored.manifest.items.failed,
        "parquet_shards": len(starts),
        "parquet_dir": _SHARDS,
        "hdf5_file": _TENSORS,
        "hdf5_tensor_shapes": shapes,
        "elapsed_sec": round(sum(stored.manifest.seconds.values()) + time.monotonic() - started, 3),
        **asdict(sizes),
    }
    (folder / _MANIFEST).write_bytes(json.dumps(manifest, indent=2).encode() + b"\n")


def _arrays(stored: StoredDataset, shapes: dict[str, tuple[int, ...]], chunk_rows: int) -> list[LazyArray]:
    float32 = np.dtype(np.float32)
    arrays = [
        LazyArray(key, float32, shape, partial(_tensor, stored, key), chunk_rows) for key, shape in shapes.items()
    ]
    most_rows = max(1, _MOST_CHUNK_BYTES // max(array.row_bytes for array in arrays))
    if min(chunk_rows, len(stored)) > most_rows:
        raise Refused(f"--hdf5-chunk-rows {chunk_rows} makes chunks of over 1 GiB. Give at most {most_rows}.")
    return arrays


def _tensor(stored: StoredDataset, key: str, start: int, stop: int) -> Any:
    return stored.read(start, stop, [key]).arrays[key].stacked()


def _attributes(info: dict[str, Any]) -> dict[str, str]:
    return {
        "probes": json.dumps(info["probes"]),
        "tensor_datasets": json.dumps([key for key, _ in info["tensors"]]),
        **{name: info[name] for name in ("onnx_path", "db_path", "sqlite_table")},
    }


def _shard(sizes: Sizes, stored: StoredDataset, scratch: Path, first: int) -> Path:
    """On a worker, a row group at a time."""
    tensors = dict(stored.info["tensors"])
    names = [name for name in stored.schema if name not in tensors]
    end = min(len(stored), first + sizes.parquet_shard_rows)

    def group(start: int, stop: int) -> Any:
        return table_of(stored, start, stop, names).add_column(0, SAMPLE_IDX, pa.array(np.arange(start, stop)))

    path = scratch / f"{uuid4().hex}.parquet"
    with pq.ParquetWriter(path, group(first, first + 1).schema, compression="zstd") as writer:
        for start in range(first, end, sizes.write_batch_rows):
            writer.write_table(group(start, min(end, start + sizes.write_batch_rows)), sizes.write_batch_rows)
    return path
