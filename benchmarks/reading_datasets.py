"""python reading_datasets.py FOLDER: Hugging Face datasets on the reading benchmark's images and batches.

It prints the seconds a batch for each way to store them. It needs only `datasets`, so it can run in another
environment than tensormill.
"""

import json
import sys
import time
from pathlib import Path

import datasets
import numpy as np


def as_arrays(images, folder):
    """As its documentation stores a tensor."""
    stored = _stored(images, datasets.Array3D(images.shape[1:], "uint8"), lambda image: image, folder / "arrays")
    stored = stored.with_format("numpy", dtype=np.uint8)
    return lambda rows: stored[rows]["image"]


def as_bytes(images, folder):
    """The quickest way that we found: raw bytes, taken from Arrow's buffers with one copy."""
    stored = _stored(images, datasets.Value("binary"), np.ndarray.tobytes, folder / "bytes").with_format("arrow")

    def read(rows):
        flat = np.stack([np.frombuffer(value.as_buffer(), np.uint8) for value in stored[rows]["image"]])
        return flat.reshape(len(rows), *images.shape[1:])

    return read


def _stored(images, feature, encode, folder):
    path = images.filename

    def rows():
        return ({"image": encode(np.asarray(image))} for image in np.load(path, mmap_mode="r"))

    features = datasets.Features({"image": feature})
    return datasets.Dataset.from_generator(rows, features, cache_dir=str(folder), writer_batch_size=200)


def _batch_s(read, images, batches):
    np.testing.assert_array_equal(read(batches[0]), images[batches[0]], strict=True)
    passes = []
    for _ in range(3):
        start = time.perf_counter()
        for rows in batches:
            read(rows)
        passes.append(time.perf_counter() - start)
    return min(passes) / len(batches)


def main(folder):
    datasets.disable_progress_bars()
    images, batches = np.load(folder / "images.npy", mmap_mode="r"), np.load(folder / "batches.npy").tolist()
    ways = {"Array3D": as_arrays, "raw bytes": as_bytes}
    print(json.dumps({name: _batch_s(way(images, folder / "hf"), images, batches) for name, way in ways.items()}))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
