"""Shuffled batches: windows against their npz files, and images against np.memmap, h5py and Hugging Face datasets.

Every reader gets the same batches, from files in the page cache, on one thread.
"""

import json
import os
import subprocess
import sys

import h5py
import numpy as np

import tensormill
from benchmarks import episodes_store, measure
from benchmarks.measure import Figure, at_least, at_most, batch_s

BATCH, IMAGE = 32, (3, 224, 224)


class Images(tensormill.Pipeline):
    """Noise, which is as quick to read as photographs are, since no reader here compresses."""

    def items(self):
        return (tensormill.Item(str(number), number) for number in range(100_000))

    def process(self, item):
        return {"image": np.random.default_rng(item.value).integers(0, 256, IMAGE, np.uint8), "label": item.value % 10}


def run(folder, scale):
    yield from _windows(folder, max(2, round(100 * scale)))
    yield from _images(folder, max(BATCH, round(4000 * scale)))


def _windows(folder, episodes):
    store, channels = episodes_store.make_store(folder, episodes)
    out_dir = folder / "windows"
    measure.tensormill("build", "episodes", "--store", store, "--channels", channels, "--out-dir", out_dir)
    names = ["X", "mask", "y", "t_center"]
    dataset = tensormill.open_dataset(out_dir, columns=names)
    keys = (key.split("/") for key in dataset.column("__item__"))
    paths = np.array([out_dir / f"host={host}" / f"{episode}.npz" for host, episode in keys])
    windows = dataset.column("window")

    def from_npz(rows):
        """Each file that a batch needs is loaded once."""
        batch = {name: np.empty((len(rows), *field.shape), field.dtype) for name, field in dataset.schema.items()}
        for path in set(paths[rows]):
            wanted = paths[rows] == path
            with np.load(path) as file:
                for name in names:
                    batch[name][wanted] = file[name][windows[rows[wanted]]]
        return batch

    batches = _shuffled(len(dataset), 200)
    np.testing.assert_equal(dataset[batches[0]], from_npz(batches[0]))
    ours, plain = _batch_s(dataset.__getitem__, batches), _batch_s(from_npz, batches[:10])
    yield at_least("window batches, speed over the npz files", plain / ours, 10, _against(ours, plain))

    recut = tensormill.open_dataset(out_dir, columns=names, stride_s=1)
    again = _batch_s(recut.__getitem__, _shuffled(len(recut), 200))
    yield Figure(
        "window batches at another stride, time over the stored one", f"{again / ours:.2f}x", _against(again, ours)
    )


def _images(folder, count):
    tensormill.build(Images, folder / "images", limit=count, log_level="warning")
    dataset = tensormill.open_dataset(folder / "images")
    mapped = np.lib.format.open_memmap(folder / "images.npy", "w+", np.uint8, (count, *IMAGE))
    with h5py.File(folder / "images.h5", "w") as file:
        contiguous = file.create_dataset("image", mapped.shape, np.uint8)
        for start in range(0, count, 256):
            mapped[start : start + 256] = contiguous[start : start + 256] = dataset[start : start + 256]["image"]
    mapped.flush()
    mapped, batches = np.load(folder / "images.npy", mmap_mode="r"), _shuffled(count, 200)

    ours = _checked_s(lambda rows: dataset[rows]["image"], batches, mapped)
    bare = _batch_s(mapped.__getitem__, batches)
    yield at_most("image batches, time over a bare np.memmap", ours / bare, 2, _against(ours, bare))
    with h5py.File(folder / "images.h5") as file:
        hdf5 = min(_checked_s(read, batches[:40], mapped) for read in _h5py_readers(file["image"]))
    yield at_least("image batches, speed over h5py", hdf5 / ours, 1, _against(ours, hdf5))
    np.save(folder / "batches.npy", batches[:40])
    for layout, theirs in _hugging_face_s(folder).items():
        yield at_least(f"image batches, speed over datasets ({layout})", theirs / ours, 1, _against(ours, theirs))


def _h5py_readers(images):
    """Both usual ways. The faster one counts."""

    def by_row(rows):
        batch = np.empty((len(rows), *IMAGE), np.uint8)
        for place, row in enumerate(rows):
            images.read_direct(batch, row, place)
        return batch

    return by_row, lambda rows: images[np.sort(rows)][np.argsort(np.argsort(rows))]


def _hugging_face_s(folder):
    python = os.environ.get("RIVALS_PYTHON", sys.executable)
    script = measure.ROOT / "benchmarks" / "reading_datasets.py"
    offline = os.environ | {"HF_HUB_OFFLINE": "1", "HF_HOME": str(folder / "hf")}
    return json.loads(subprocess.check_output([python, script, folder], env=offline))


def _shuffled(count, batches):
    rng = np.random.default_rng(0)
    return [rng.choice(count, BATCH, replace=False) for _ in range(batches)]


def _checked_s(read, batches, mapped):
    np.testing.assert_array_equal(read(batches[0]), mapped[batches[0]], strict=True)
    return _batch_s(read, batches)


def _batch_s(read, batches):
    return batch_s([read], batches)[0]


def _against(first_s, second_s):
    return f"{1000 * first_s:.2f} ms against {1000 * second_s:.2f} ms a batch of {BATCH}"
