"""Damaged audio and image files, through the checks of containers and the decoders behind them."""

import contextlib
from functools import cache

from made.media import encoded, picture, recorded, tone
from tensormill import ItemError
from tensormill.media import AudioDecoder, ImageDecoder

IMAGES, AUDIO = ImageDecoder("8x12", "pad", max_pixels=1_000_000), AudioDecoder(max_seconds=0.3)


@cache
def samples():
    sounds = [recorded(tone(seconds=0.2), format=format) for format in ("WAV", "RF64", "AIFF", "FLAC", "OGG", "MP3")]
    images = [encoded(picture(), format) for format in ("JPEG", "PNG", "GIF", "WEBP", "BMP", "TIFF")]
    return [(AUDIO, data) for data in sounds] + [(IMAGES, data) for data in images]


def once(rng):
    decoder, original = rng.choice(samples())
    data = bytearray(original)
    for _ in range(rng.randint(1, 4)):
        start = rng.randrange(min(len(data), rng.choice([64, len(data)])) or 1)
        removed = rng.choice([0, 1, 1, 4, 100, len(data)])
        added = [b"", rng.randbytes(removed % 8), b"\xff" * 4, bytes(4), original[: rng.randrange(len(original))]]
        data[start : start + removed] = rng.choice(added)
    with contextlib.suppress(ItemError):
        assert decoder(bytes(data)).shape == decoder.sample_shape
