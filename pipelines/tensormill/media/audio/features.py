"""Features of a signal in [-1, 1], as float32 [frames, values], in Kaldi's style and in Ludwig's."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
import scipy.fft
import scipy.sparse
from numpy.typing import NDArray

from tensormill.media.choices import Features, Window

Floats = NDArray[np.floating[Any]]

_EMPHASIS = 0.97
_KALDI_LOWEST_HZ, _KALDI_FLOOR = 20, np.finfo(np.float32).eps
_BLOCK_VALUES = 1 << 16
"""Frames are taken in blocks of this size, which stay in the processor's cache from one step to the next."""


@dataclass(frozen=True)
class SpectrumSettings:
    """`width`, `shift` and `fft_size` are in samples."""

    features: Features
    rate: int
    width: int
    shift: int
    fft_size: int
    window: Window
    bands: int

    @property
    def values(self) -> int:
        """In a frame of the result."""
        bins = self.fft_size // 2 + 1
        return {"raw": 1, "stft": bins, "group-delay": bins, "stft-phase": 2 * bins}.get(self.features, self.bands)

    def frames(self, samples: int) -> int:
        """Kaldi takes whole frames only; Ludwig pads the last."""
        if self.features == "raw":
            return samples
        beyond = samples - self.width
        return max(0, 1 + (beyond // self.shift if self.features == "fbank" else -(-beyond // self.shift)))

    def samples(self, frames: int) -> int:
        """How many this many whole frames cover."""
        return frames if self.features == "raw" else (frames - 1) * self.shift + self.width


def features_of(signal: Floats, analysis: SpectrumSettings) -> NDArray[np.float32]:
    """The signal must be long enough for one frame."""
    if analysis.features == "raw":
        return np.array(signal, np.float32)[:, None]
    result = np.empty((analysis.frames(len(signal)), analysis.values), np.float32)
    for start, stop in _blocks(len(result), analysis):
        result[start:stop] = (_kaldi if analysis.features == "fbank" else _ludwig)(signal, start, stop, analysis)
    return result


def normalized(features: NDArray[np.float32]) -> NDArray[np.float32]:
    """Each value over time, by its mean and sample deviation. A lone frame becomes zeros."""
    deviation = features.std(axis=0, dtype=np.float64, ddof=1) if len(features) > 1 else 0.0
    return np.asarray((features - features.mean(axis=0, dtype=np.float64)) / (deviation + 1e-10), np.float32)


def _blocks(frames: int, analysis: SpectrumSettings) -> Iterator[tuple[int, int]]:
    step = max(1, _BLOCK_VALUES // analysis.fft_size)
    return ((start, min(start + step, frames)) for start in range(0, frames, step))


def _kaldi(signal: Floats, start: int, stop: int, analysis: SpectrumSettings) -> Floats:
    """Kaldi centres each frame and then pre-emphasises it. Both are linear, so here the signal is pre-emphasised
    once, not in each overlapping frame, and what would have been left of the frame's mean is taken off after.

    In float32 the rounding of a loud band would show in the quiet ones.
    """
    piece = np.ascontiguousarray(signal[start * analysis.shift : analysis.samples(stop)], np.float64)
    frames = _framed(piece, analysis)
    padded = np.zeros((stop - start, analysis.fft_size))
    centred = padded[:, : analysis.width]
    left_of_mean = np.einsum("ij->i", frames) * ((1 - _EMPHASIS) / analysis.width)
    np.subtract(_framed(_emphasised(piece), analysis), left_of_mean[:, None], out=centred)
    centred[:, 0] = frames[:, 0] * (1 - _EMPHASIS) - left_of_mean
    padded *= _kaldi_window(analysis)
    logs: Floats = np.log(np.maximum(_banded(scipy.fft.rfft(padded), analysis), _KALDI_FLOOR))
    return logs


def _ludwig(signal: Floats, start: int, stop: int, analysis: SpectrumSettings) -> Floats:
    before = min(1, start)
    real = _emphasised(signal[start * analysis.shift - before : analysis.samples(stop)].astype(np.float64))[before:]
    padding = analysis.samples(stop - start) - len(real)
    frames = _framed(np.append(real, np.zeros(padding)), analysis)
    if analysis.features == "ludwig-fbank":
        last = frames[-1, : analysis.width - padding]
        frames = frames - frames.mean(axis=1, keepdims=True)
        frames[-1] = np.append(last - last.mean(), np.zeros(padding))
    window = _window(analysis.window, analysis.width)
    spectra = scipy.fft.rfft(frames * window, analysis.fft_size)
    if analysis.features == "ludwig-fbank":
        return np.asarray(np.log(_banded(spectra, analysis) + 1e-10))
    if analysis.features == "group-delay":
        weighted = scipy.fft.rfft(frames * (window * np.arange(analysis.width)), analysis.fft_size)
        return np.asarray((spectra * weighted.conj()).real / (np.abs(spectra) ** 2 + 1e-10))
    return np.hstack([np.angle(spectra), np.abs(spectra)] if analysis.features == "stft-phase" else [np.abs(spectra)])


def _emphasised(signal: Floats) -> Floats:
    emphasised = signal.copy()
    emphasised[1:] -= _EMPHASIS * signal[:-1]
    return emphasised


def _framed(signal: Floats, analysis: SpectrumSettings) -> Floats:
    """[frames, width], as a view of a contiguous signal."""
    count, step = 1 + (len(signal) - analysis.width) // analysis.shift, signal.itemsize
    return np.ndarray((count, analysis.width), signal.dtype, signal, 0, (analysis.shift * step, step))


def _banded(spectra: Any, analysis: SpectrumSettings) -> Floats:
    """The power in each band. It overwrites `spectra`.

    A sparse product needs no BLAS, whose threads would compete with the caller's.
    """
    parts = spectra.view(spectra.real.dtype).T
    parts *= parts
    return np.asarray(_filters(analysis) @ np.add(parts[::2], parts[1::2], order="C")).T


@lru_cache(maxsize=16)
def _window(name: Window, width: int) -> Floats:
    if name == "povey":
        return np.abs(np.hanning(width)) ** 0.85
    return {"hamming": np.hamming, "hann": np.hanning, "blackman": np.blackman, "bartlett": np.bartlett}[name](width)


@lru_cache(maxsize=16)
def _kaldi_window(analysis: SpectrumSettings) -> Floats:
    """As long as the FFT. It also scales samples to the range of int16."""
    window = 32768 * _window(analysis.window, analysis.width)
    return np.pad(window, (0, analysis.fft_size - analysis.width))


@lru_cache(maxsize=16)
def _filters(analysis: SpectrumSettings) -> Any:
    """Sparse [bands, bins]."""
    kaldi = analysis.features == "fbank"
    return scipy.sparse.csr_array(_kaldi_filters(analysis) if kaldi else _ludwig_filters(analysis))


def _kaldi_filters(analysis: SpectrumSettings) -> Floats:
    """Triangles in mel. The last ends at the Nyquist bin, which so has no weight."""

    def mel(hz: Any) -> Any:
        return 1127 * np.log1p(hz / 700)

    edges, spacing = np.linspace(mel(_KALDI_LOWEST_HZ), mel(analysis.rate / 2), analysis.bands + 2, retstep=True)
    bins = mel(np.arange(analysis.fft_size // 2 + 1) * analysis.rate / analysis.fft_size)
    weights: Floats = 1 - np.abs(bins - edges[1:-1, None]) / spacing
    return np.where(weights > 1e-9, weights, 0)


def _ludwig_filters(analysis: SpectrumSettings) -> Floats:
    """Triangles in bin number, between edges that are snapped to bins."""
    mels = np.linspace(0, 2595 * np.log10(1 + analysis.rate / 2 / 700), analysis.bands + 2)
    edges = np.floor((analysis.fft_size + 1) * 700 * (10 ** (mels / 2595) - 1) / analysis.rate)[:, None]
    low, peak, high, bins = edges[:-2], edges[1:-1], edges[2:], np.arange(analysis.fft_size // 2 + 1)
    rising, falling = (bins - low) / np.maximum(peak - low, 1), (high - bins) / np.maximum(high - peak, 1)
    return np.asarray(np.where(bins < peak, rising, falling).clip(min=0))
