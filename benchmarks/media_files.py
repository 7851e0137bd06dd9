"""The media benchmarks' inputs: JPEGs with the detail and file size of photographs, and noisy tones."""

import os

import numpy as np
from PIL import Image

LARGE, SMALL = (1416, 2048), (160, 200)
DISTINCT = 8
"""Pictures are drawn this many times and then repeat under new names, as drawing takes longer than decoding."""


def make_photos(folder, count, shape):
    """Write JPEGs of this height and width, and `files.csv`. Returns that manifest's path, and the pictures'."""
    folder.mkdir()
    paths = [folder / f"{number // 1000:03d}" / f"{number:06d}.jpg" for number in range(count)]
    for number, path in enumerate(paths):
        path.parent.mkdir(exist_ok=True)
        if number < DISTINCT:
            _photo(np.random.default_rng(number), shape).save(path, quality=85)
        else:
            os.link(paths[number % DISTINCT], path)
    lines = [f"{path.relative_to(folder)},{number % DISTINCT}\n" for number, path in enumerate(paths)]
    (folder / "files.csv").write_text("".join(["path,label\n", *lines]))
    return folder / "files.csv", paths


def make_clips(folder, count, seconds, rate):
    import soundfile

    folder.mkdir()
    rng, t = np.random.default_rng(0), np.arange(round(seconds * rate)) / rate
    paths = [folder / f"{number}.wav" for number in range(count)]
    for path in paths:
        soundfile.write(path, 0.3 * np.sin(2 * np.pi * rng.uniform(100, 900) * t) + rng.normal(0, 0.02, len(t)), rate)
    return paths


def _photo(rng, shape):
    """Noise at each scale, weaker as it gets finer, and in colour only where it is coarse."""
    values = np.full((*shape, 3), 128, np.float32)
    for cell, strength in ((256, 40), (64, 22), (16, 12), (4, 5), (2, 2)):
        for channel in range(3) if cell > 16 else [slice(None)]:
            coarse = rng.normal(0, strength, (shape[0] // cell + 2, shape[1] // cell + 2)).astype(np.float32)
            fine = np.asarray(Image.fromarray(coarse).resize(shape[::-1], Image.Resampling.BICUBIC))
            values[..., channel] += fine if cell > 16 else fine[..., None]
    return Image.fromarray(values.clip(0, 255).astype(np.uint8))
