"""A small dataset of each pipeline in each released format, with what it read as when it was made.

They are never made again. For a new format or pipeline: PYTHONPATH=tests python tests/released/datasets.py
"""

import hashlib
import importlib
import json
import tarfile
import tempfile
from pathlib import Path

import numpy as np

import tensormill
from tensormill.api.registry import BUILT_IN
from tensormill.dataset.manifest import FORMAT_VERSION

HERE = Path(__file__).parent


def contents(out_dir):
    """The row count, and a hash of each field's values as `open_dataset` gives them."""
    dataset = tensormill.open_dataset(out_dir)
    rows = list(dataset)

    def hash_of(name):
        values = [row[name].tolist() if isinstance(row[name], np.ndarray) else row[name] for row in rows]
        return hashlib.sha256(json.dumps(values, default=str).encode()).hexdigest()[:16]

    return {
        "rows": len(dataset),
        "fields": {name: [str(field), hash_of(name)] for name, field in dataset.schema.items()},
    }


def keep(name, archive):
    with tempfile.TemporaryDirectory() as temporary:
        folder, out = Path(temporary), Path(temporary, "out")
        settings = importlib.import_module(f"made.{name}").settings(folder)
        tensormill.build(name, out, export="none", limit={"episodes": 2, "positions": 4}.get(name, 0), **settings)
        for manifest in [*out.rglob("manifest.json"), *out.rglob("versions/*.json")]:
            manifest.write_text(manifest.read_text().replace(temporary, "/inputs"))
        (out / "expected.json").write_text(json.dumps(contents(out), indent=1))
        with tarfile.open(archive, "w:xz") as tar:
            tar.add(out, "out", filter=lambda member: member.replace(mtime=0, uname="", gname="", deep=False))


if __name__ == "__main__":
    (current := HERE / f"format{FORMAT_VERSION}").mkdir(exist_ok=True)
    for pipeline in BUILT_IN:
        if not (path := current / f"{pipeline}.tar.xz").exists():
            keep(pipeline, path)
