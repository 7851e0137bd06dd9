"""Read exports with the libraries that they are for. This runs in an environment that has no tensormill.

Usage: readers.py RESULT OUT...  It pickles {OUT: {library: {split: rows}}}, and the features under "features".
"""

import io
import json
import pickle
import sys
from pathlib import Path

import datasets
import mlcroissant
import numpy as np
import webdataset
from PIL import Image


def plain(value):
    """Arrays become tuples, which any version of numpy can take back."""
    if isinstance(value, Image.Image):
        return plain(np.asarray(value))
    if isinstance(value, np.ndarray) and value.dtype.kind != "O":
        return value.dtype.name, value.shape, value.tobytes()
    if isinstance(value, dict):
        return {key: plain(one) for key, one in value.items()}
    if isinstance(value, list | np.ndarray):
        return [plain(one) for one in value]
    if hasattr(value, "to_pydatetime"):
        return value.to_pydatetime()
    return value.item() if isinstance(value, np.generic) else value


def with_webdataset(folder):
    index = json.loads((folder / "index.json").read_text())
    for split, listed in index["splits"].items():
        shards, rows = [str(folder / name) for name in listed["shards"]], []
        for sample in webdataset.WebDataset(shards, shardshuffle=False).decode(as_image):
            members = {name: field["member"] for name, field in index["fields"].items()}
            rows.append(
                {name: sample["json"][name] if to == "json" else sample.get(to) for name, to in members.items()}
            )
        assert len(rows) == listed["rows"]
        yield split, plain(rows)


def as_image(suffix, content):
    """The library's own decoders of images turn them all into one mode."""
    return Image.open(io.BytesIO(content)) if suffix.endswith(".png") else None


def with_croissant(folder):
    described = mlcroissant.Dataset(folder / "croissant.json")
    for records in described.metadata.record_sets:
        names = {field.id: field.name for field in records.fields}
        yield (
            records.id,
            [{names[key]: plain(one) for key, one in row.items()} for row in described.records(records.id)],
        )


def read(out):
    loaded = datasets.load_dataset(str(out / "huggingface"))
    streamed = datasets.load_dataset(str(out / "huggingface"), streaming=True)
    return {
        "features": {name: repr(feature) for name, feature in loaded["train"].features.items()},
        "datasets": {split: plain(list(rows)) for split, rows in loaded.items()},
        "streaming": {split: plain(list(rows)) for split, rows in streamed.items()},
        "webdataset": dict(with_webdataset(out / "webdataset")),
        "mlcroissant": dict(with_croissant(out / "huggingface")),
    }


if __name__ == "__main__":
    Path(sys.argv[1]).write_bytes(pickle.dumps({out: read(Path(out)) for out in sys.argv[2:]}))
