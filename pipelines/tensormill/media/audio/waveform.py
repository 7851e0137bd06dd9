"""An audio file's samples, as one channel of float32 in [-1, 1]."""

import io
import math
import struct
from functools import lru_cache
from typing import Any, Self

import numpy as np
import soundfile
from numpy.typing import NDArray

from tensormill import ItemError
from tensormill.media.audio.damage_checks import chunks_of, truncated, whole_file
from tensormill.media.audio.piped import with_length
from tensormill.media.sources import Source, open_source

Signal = NDArray[np.float32]

MAX_FILE_BYTES = 1 << 30
MAX_VALUES = 1 << 28
"""The most samples that are read from a file, and the most numbers that are made from them."""

LOWEST_RATE, HIGHEST_RATE = 100, 768_000
_FILTER_PERIODS = 10


class PlainWav:
    """Stands in for a `soundfile.SoundFile` of 16-bit PCM, which takes as long to open as a word takes to analyse."""

    format = "WAV"

    def __init__(self, samples: memoryview, samplerate: int, channels: int) -> None:
        self._samples, self.samplerate, self.channels = samples, samplerate, channels
        self.frames = len(samples) // (2 * channels)

    @classmethod
    def of(cls, content: bytes) -> Self | None:
        if len(content) >= 44 and content.startswith(b"RIFF") and content.startswith(b"WAVEfmt ", 8):
            coding, channels, rate, _, frame_bytes, bits = struct.unpack_from("<HHIIHH", content, 20)
            start, size = next(((start, size) for name, start, size in chunks_of(content) if name == b"data"), (0, 0))
            if (coding, bits, frame_bytes) == (1, 16, 2 * channels) and channels and size:
                return cls(memoryview(content)[start : start + size], rate, channels)
        return None

    def read(self, frames: int, dtype: str) -> Signal:
        signal: Signal = np.frombuffer(self._samples, "<i2", frames * self.channels).astype(dtype)
        signal *= 1 / 32768
        return signal


class _Content(io.BytesIO):
    """A damaged header can send libsndfile to any offset, and an error in its callback is only printed."""

    def seek(self, offset: int, whence: int = io.SEEK_SET, /) -> int:
        try:
            return super().seek(offset, whence)
        except (ValueError, OverflowError):
            return -1


def open_sound(source: Source) -> Any:
    """A `soundfile.SoundFile`, or its stand-in, that is known to be whole. It holds no file open."""
    with open_source(source) as file:
        if file.seek(0, io.SEEK_END) > MAX_FILE_BYTES:
            raise ItemError(f"the file is past the limit of {MAX_FILE_BYTES >> 30} GiB. Split it into clips.")
        file.seek(0)
        content = whole_file(with_length(file.read()))
    try:
        sound = PlainWav.of(content) or soundfile.SoundFile(_Content(content))
    except soundfile.LibsndfileError as error:
        raise ItemError(f"not audio in a known format, or its header is damaged ({error.error_string})") from error
    if not LOWEST_RATE <= sound.samplerate <= HIGHEST_RATE:
        raise ItemError(f"its rate of {sound.samplerate:,} Hz is outside {LOWEST_RATE} to {HIGHEST_RATE:,} Hz")
    return sound


def read_signal(sound: Any, rate: int, channel: int | None, most: int | None) -> Signal:
    """One channel, or the mean of all, at `rate`. Given `most`, it may stop after that many samples."""
    if channel is not None and channel >= sound.channels:
        raise ItemError(f"it has {sound.channels} channel(s), counted from 0, so no channel {channel}")
    count = sound.frames
    if most is not None:
        reach = _FILTER_PERIODS * math.ceil(sound.samplerate / rate) + 1  # of the resampling filter
        count = min(count, math.ceil(most * sound.samplerate / rate) + reach)
    require_size(max(count * sound.channels, count * rate // sound.samplerate))
    try:
        frames = sound.read(count, "float32").reshape(-1, sound.channels)  # at once, as an MP3 does not resume exactly
        _check_length(sound, len(frames), count)
    except soundfile.LibsndfileError as error:
        raise ItemError(f"the audio is truncated or damaged ({error.error_string})") from error
    signal = frames[:, channel or 0] if channel is not None or sound.channels == 1 else _mixed(frames)
    if not np.isfinite(signal).all():
        raise ItemError("its samples include NaN or infinity")
    return signal if rate == sound.samplerate else _resampled(signal, sound.samplerate, rate)


def require_size(values: int) -> None:
    if values > MAX_VALUES:
        raise ItemError(f"it is past the limit of {MAX_VALUES:,} values a clip. Give --max-seconds, or split it.")


def _check_length(sound: Any, found: int, asked: int) -> None:
    if not found:
        raise ItemError("it holds no samples")
    # An MP3's length may be a guess. Its frames were counted on opening.
    if found < asked and sound.format != "MP3":
        raise truncated(f"{found:,} of its {sound.frames:,} samples are there")
    if asked < sound.frames and sound.format == "FLAC":
        sound.seek(sound.frames - 1)
        if not len(sound.read(1)):
            raise truncated("its last sample is missing")


def _mixed(frames: Signal) -> Signal:
    """A channel at a time, as numpy is slow to sum along a short axis."""
    return np.asarray(sum(frames.T[1:], frames[:, 0]) / frames.shape[1])


def _resampled(signal: Signal, rate: int, new_rate: int) -> Signal:
    from scipy.signal import resample_poly  # slow to import, and often not needed

    common = math.gcd(rate, new_rate)
    up, down = new_rate // common, rate // common
    return np.asarray(resample_poly(signal, up, down, window=_low_pass(max(up, down))), np.float32)


@lru_cache(maxsize=4)
def _low_pass(period: int) -> Signal:
    """scipy's usual filter, which takes longer to design than a short clip takes to resample."""
    from scipy.signal import firwin

    return np.asarray(firwin(2 * _FILTER_PERIODS * period + 1, 1 / period, window=("kaiser", 5.0)), np.float32)
