"""An audio file as float32 [frames, values]."""

from dataclasses import KW_ONLY, dataclass
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tensormill import ItemError, Refused
from tensormill.media.audio.features import SpectrumSettings, features_of, normalized
from tensormill.media.audio.waveform import HIGHEST_RATE, LOWEST_RATE, MAX_VALUES, open_sound, read_signal, require_size
from tensormill.media.choices import Features, Window, require_number, require_one_of
from tensormill.media.sources import Source

_USUAL_RATE = 16_000
_RANGES = {
    "sample_rate": (LOWEST_RATE, HIGHEST_RATE),
    "max_seconds": (0.001, 86_400),
    "channel": (0, 1023),
    "bands": (1, 1024),
    "window_seconds": (0.0001, 1),
    "shift_seconds": (0.0001, 1),
    "fft_size": (2, 65_536),
    "pad_value": (-1e38, 1e38),
}


class Clip(NamedTuple):
    """`length` frames of `features` are real, and any others padding. They were computed at `sample_rate`."""

    features: NDArray[np.float32]
    length: int
    sample_rate: int


@dataclass(frozen=True)
class AudioDecoder:
    """Call it with a path or a file's bytes. A file that is missing, damaged or too short raises `ItemError`.

    Without `sample_rate` each file keeps its own; without `channel` its channels are averaged; without
    `max_seconds` clips differ in length. Window settings that are None are Kaldi's for "fbank", else Ludwig's.
    """

    features: Features = "fbank"
    sample_rate: int | None = None
    max_seconds: float | None = None
    _: KW_ONLY
    channel: int | None = None
    bands: int = 80
    window: Window | None = None
    window_seconds: float | None = None
    shift_seconds: float | None = None
    fft_size: int | None = None
    normalize: Literal["per-file"] | None = None
    pad_value: float = 0.0

    def __post_init__(self) -> None:
        for name, choices in {"features": Features, "window": Window, "normalize": Literal["per-file"]}.items():
            if getattr(self, name) is not None or name == "features":
                require_one_of(name, getattr(self, name), choices)
        for name, (least, most) in _RANGES.items():
            if getattr(self, name) is not None:
                require_number(name, getattr(self, name), least, most)
        if self.sample_rate and (problem := _problem_of(_analysis(self, self.sample_rate))):
            raise Refused(f"{problem}.")
        frames, values = shape_at(self, None)
        if frames == 0 or (frames or 0) * values > MAX_VALUES:
            raise Refused(f"--max-seconds {self.max_seconds:g} gives {frames:,} frames, which is too few or too many.")

    @property
    def sample_shape(self) -> tuple[int, int]:
        """The frames of a clip and the values of a frame. It is refused if clips may differ in them."""
        frames, values = shape_at(self, None)
        if frames is None or needs_one_rate(self):
            raise Refused(f"clips have one shape only with {'max_seconds' if frames is None else 'a sample_rate'}.")
        return frames, values

    def __call__(self, source: Source) -> NDArray[np.float32]:
        return self.clip(source).features

    def clip(self, source: Source) -> Clip:
        """The features with their true length."""
        sound = open_sound(source)
        analysis = _analysis(self, self.sample_rate or sound.samplerate)
        if problem := _problem_of(analysis):
            raise ItemError(problem)
        frames = _frames(self, analysis)
        needed = None if frames is None or self.normalize else analysis.samples(frames)
        signal = read_signal(sound, analysis.rate, self.channel, needed)[:needed]
        if not (found := analysis.frames(len(signal))):
            raise ItemError(f"too short for one frame: {len(signal):,} samples, and a frame has {analysis.width:,}")
        require_size(found * analysis.values)
        features = features_of(signal, analysis)
        features = (normalized(features) if self.normalize else features)[:frames]
        return Clip(_padded(features, frames or found, self.pad_value), len(features), analysis.rate)


def needs_one_rate(decoder: AudioDecoder) -> bool:
    """Whether files of different rates would give features of different shapes."""
    if decoder.features == "raw":
        return decoder.sample_rate is None and decoder.max_seconds is not None
    return decoder.sample_rate is None and decoder.fft_size is None and not decoder.features.endswith("fbank")


def shape_at(decoder: AudioDecoder, rate: int | None) -> tuple[int | None, int]:
    """Of the features of a file of this rate, if that is known. A length that varies is None."""
    analysis = _analysis(decoder, decoder.sample_rate or rate or _USUAL_RATE)
    return _frames(decoder, analysis), analysis.values


def _frames(decoder: AudioDecoder, analysis: SpectrumSettings) -> int | None:
    """A shift is a whole number of samples, so rates differ by a few frames in `max_seconds`. Where that is
    all they differ in, they get the frames of 16 kHz.
    """
    if decoder.max_seconds is None:
        return None
    counted = analysis if decoder.sample_rate or needs_one_rate(decoder) else _analysis(decoder, _USUAL_RATE)
    return counted.frames(round(decoder.max_seconds * counted.rate))


def _analysis(decoder: AudioDecoder, rate: int) -> SpectrumSettings:
    kaldi = decoder.features == "fbank"
    width = int(rate * (decoder.window_seconds or (0.025 if kaldi else 0.04)))
    shift = max(1, int(rate * (decoder.shift_seconds or (0.01 if kaldi else 0.02))))
    fft_size = decoder.fft_size or (1 << (width - 1).bit_length() if kaldi else width)
    window = decoder.window or ("povey" if kaldi else "hamming")
    return SpectrumSettings(decoder.features, rate, width, shift, fft_size, window, decoder.bands)


def _problem_of(analysis: SpectrumSettings) -> str | None:
    if analysis.features == "raw" or (max(2, analysis.shift) <= analysis.width <= analysis.fft_size):
        return None
    return (
        f"at {analysis.rate:,} Hz the window has {analysis.width:,} samples, but it must have at least 2, no fewer "
        f"than the shift ({analysis.shift:,}) and no more than the FFT ({analysis.fft_size:,})"
    )


def _padded(features: NDArray[np.float32], frames: int, value: float) -> NDArray[np.float32]:
    if len(features) == frames:
        return features
    padded = np.full((frames, features.shape[1]), value, np.float32)
    padded[: len(features)] = features
    return padded
