"""An audio file's samples, as one channel of float32 in [-1, 1]."""

import contextlib
import io
import math
from collections.abc import Iterator
from functools import lru_cache
from typing import Any

import numpy as np
import soundfile
from numpy.typing import NDArray

from tensormill.errors import ItemError
from tensormill.media.containers import truncated, whole_file
from tensormill.media.sources import Source, open_source

Signal = NDArray[np.float32]

MAX_FILE_BYTES = 1 << 30
MAX_VALUES = 1 << 28
"""The most samples that are read from a file, and the most numbers that are made from them."""

LOWEST_RATE, HIGHEST_RATE = 100, 768_000
_FILTER_PERIODS = 10


@contextlib.contextmanager
def open_sound(source: Source) -> Iterator[Any]:
    """A `soundfile.SoundFile` that is known to be whole. libsndfile's errors become `ItemError`."""
    with open_source(source) as file:
        if file.seek(0, io.SEEK_END) > MAX_FILE_BYTES:
            raise ItemError(f"the file is past the limit of {MAX_FILE_BYTES >> 30} GiB. Split it into clips.")
        file.seek(0)
        content = whole_file(file.read())
    try:
        sound = soundfile.SoundFile(io.BytesIO(content))
    except soundfile.LibsndfileError as error:
        raise ItemError(f"not audio in a known format, or its header is damaged ({error.error_string})") from error
    with sound:
        if not LOWEST_RATE <= sound.samplerate <= HIGHEST_RATE:
            raise ItemError(f"its rate of {sound.samplerate:,} Hz is outside {LOWEST_RATE} to {HIGHEST_RATE:,} Hz")
        try:
            yield sound
        except soundfile.LibsndfileError as error:
            raise ItemError(f"the audio is truncated or damaged ({error.error_string})") from error


def read_signal(sound: Any, rate: int, channel: int | None, most: int | None) -> Signal:
    """One channel, or the mean of all, at `rate`. Given `most`, it may stop after that many samples."""
    if channel is not None and channel >= sound.channels:
        raise ItemError(f"it has {sound.channels} channel(s), counted from 0, so no channel {channel}")
    count = sound.frames
    if most is not None:
        reach = _FILTER_PERIODS * math.ceil(sound.samplerate / rate) + 1  # of the resampling filter
        count = min(count, math.ceil(most * sound.samplerate / rate) + reach)
    require_size(max(count * sound.channels, count * rate // sound.samplerate))
    frames = sound.read(count, "float32", always_2d=True)  # in one piece, since an MP3 does not resume exactly
    _check_length(sound, len(frames), count)
    signal = np.ascontiguousarray(frames[:, channel]) if channel is not None else _mixed(frames)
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
    first, *others = frames.T
    mixed: Signal = sum(others, first) / np.float32(frames.shape[1]) if others else first
    return mixed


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
