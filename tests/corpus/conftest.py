import runpy
from types import SimpleNamespace

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import needs
from tensormill.corpus import encode_many
from tensormill.corpus.planes import PLANES


@pytest.fixture(scope="session")
def plain():
    """The plain loader and dup_frac that the benchmark has as its baselines."""
    return SimpleNamespace(**runpy.run_path(str(needs.ROOT / "benchmarks" / "corpus_plain.py")))


@pytest.fixture
def shards(tmp_path):
    """Writes records as the two usual shard directories, without a build, and gives the folder above them."""

    def write(records, name="tree"):
        for shard, tiers in {"v1_punct": ("pristine", "repaired"), "bronze_punct": ("bronze",)}.items():
            own = [record for record in records if record["tier"] in tiers]
            _write_shard(tmp_path / name / "shards" / shard, own)
        return tmp_path / name

    return write


def _write_shard(folder, records):
    folder.mkdir(parents=True, exist_ok=True)
    encoded = encode_many([record["text"] for record in records])
    for name in PLANES:
        (folder / f"{name}.bin").unlink(missing_ok=True)  # it may be mapped
        (folder / f"{name}.bin").write_bytes(b"".join(planes[name].tobytes() for planes in encoded))
    lengths, rows = np.array([len(planes["chars"]) for planes in encoded], np.int64), np.arange(len(records))
    index = {name: pa.array([record[name] for record in records], pa.string()) for name in ("tier", "source", "id")}
    index |= {"offset": lengths.cumsum() - lengths, "length": lengths, "clean": np.ones(len(rows))}
    index |= {"region_id": rows % 14, "century_id": rows % 15}
    pq.write_table(pa.table(index), folder / "index.parquet")
    pq.write_table(pa.table(index | {"dup_frac": np.zeros(len(rows), np.float32)}), folder / "index_dedup.parquet")
