"""Decoders and lazy columns against their plain versions, and the memory of a large build."""

import json

import numpy as np

from benchmarks import media_plain
from benchmarks.measure import Figure, at_least, at_most, batch_s, best_in_turns_s, best_s, footprint, tensormill
from benchmarks.media_files import LARGE, SMALL, make_clips, make_photos
from tensormill.media import AudioDecoder, CachedLazyColumn, ImageDecoder, LazyColumn

BATCH, WORKERS, BUILT_IMAGES = 32, 2, 10_000
DECODER = ImageDecoder(media_plain.SIZE)


def run(folder, scale):
    yield from large_jpegs(folder / "large", max(1, round(4 * scale)))
    yield fbank(folder / "long", max(4, round(100 * scale)), 7.5, 16_000)
    yield fbank(folder / "short", max(40, round(1000 * scale)), 0.45, 8_000)
    yield cached_batches(folder / "small", max(2 * BATCH, round(2048 * scale)))
    yield from build(folder, max(1, round(BUILT_IMAGES * scale)))


def growth(folder, scale):
    yield from build(folder, max(1, round(10 * BUILT_IMAGES * scale)))


def large_jpegs(folder, count):
    _, paths = make_photos(folder, count * BATCH, LARGE)
    column, batches = LazyColumn(paths, DECODER), [slice(start, start + BATCH) for start in range(0, len(paths), BATCH)]
    difference = np.abs(column[:BATCH].astype(int) - media_plain.image_batch(paths[:BATCH], WORKERS)).mean()
    plain_s, our_s, floor_s = best_in_turns_s(
        [
            lambda: [media_plain.image_batch(paths[batch], WORKERS) for batch in batches],
            lambda: [column[batch] for batch in batches],
            lambda: media_plain.entropy_decode(paths, WORKERS),
        ],
        repeats=9,
    )
    how = f"{_times(our_s, plain_s, count)} a batch of {BATCH}; 2.9 MP in {paths[0].stat().st_size / 1e3:.0f} kB"
    yield at_least("large JPEGs to 224x224, faster than a full decode", plain_s / our_s, 3, how)
    yield at_most("mean difference from a full decode", difference, 1, unit=" in 255")
    how = f"{floor_s / count * 1e3:.2f} ms a batch to decode at 1/8, which is little but Huffman decoding"
    yield Figure("time over the floor", f"{our_s / floor_s:.2f}x", how)


def fbank(folder, count, seconds, rate):
    paths, decoder = make_clips(folder, count, seconds, rate), AudioDecoder()
    errors = np.abs([decoder(path) - media_plain.kaldi_fbank(path) for path in paths])
    assert errors.max() < 0.02 and errors.mean() < 1e-4
    plain_s = best_s(lambda: [len(media_plain.kaldi_fbank(path)) for path in paths])
    our_s = best_s(lambda: [len(decoder(path)) for path in paths])
    what = f"FBANK of {seconds:g} s at {rate // 1000} kHz, faster than kaldi-native-fbank"
    return at_least(what, plain_s / our_s, 2, f"{_times(our_s, plain_s, count)} a file, on one thread")


def cached_batches(folder, count):
    _, paths = make_photos(folder, count, SMALL)
    column = CachedLazyColumn(paths, DECODER, folder / "cache.npy", DECODER.sample_shape, np.uint8)
    plain = np.memmap(folder / "plain.bin", np.float32, "w+", shape=(count, *DECODER.sample_shape))
    for rows, images in column.batches(BATCH):
        plain[rows] = images / np.float32(255)
    plain.flush()
    batches = np.random.default_rng(0).permutation(count // BATCH * BATCH).reshape(-1, BATCH)
    assert np.array_equal(column[batches[0]] / np.float32(255), plain[batches[0]])
    readers = (plain, column, np.load(folder / "cache.npy", mmap_mode="r"))
    plain_s, our_s, bare_s = batch_s([reader.__getitem__ for reader in readers], batches, repeats=9)
    how = f"{_times(our_s, plain_s, 1)} a shuffled batch of {BATCH} x 3x224x224"
    how += f"; {bare_s * 1e3:.2f} ms from the bare cache, with no check of the files"
    return at_least("cached uint8 batches, faster than a float32 memmap", plain_s / our_s, 3, how)


def build(folder, count):
    manifest, _ = make_photos(folder / "many", count, SMALL)
    flags = ("--manifest", manifest, "--kind", "image", "--size", "128x128", "--workers", WORKERS, "--json")
    ran = tensormill("build", "media", *flags, "--out-dir", folder / "out")
    assert json.loads(ran.stdout)["rows"] == count
    yield footprint(f"{count:,} images to 128x128, with npz and HDF5", ran, folder / "out")
    yield at_most("largest process", ran.peak_mb, 1000, unit=" MB")


def _times(our_s, plain_s, count):
    return f"{our_s / count * 1e3:.2f} ms against {plain_s / count * 1e3:.2f} ms"
