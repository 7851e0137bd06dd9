import io
import math
import random

import numpy as np
import pytest
import soundfile
from hypothesis import given
from hypothesis import strategies as st

import needs
import tensormill
from fuzz import media_files
from made.media import recorded, tone
from tensormill import ItemError, Refused
from tensormill.media import AudioDecoder
from tensormill.media.audio import damage_checks, waveform


def floats(signal, rate=16000):
    return recorded(signal, rate, subtype="FLOAT")


def kaldis(signal, rate, window="povey"):
    knf = needs.module("kaldi_native_fbank")
    options = knf.FbankOptions()
    options.frame_opts.samp_freq, options.frame_opts.dither, options.mel_opts.num_bins = rate, 0, 80
    options.frame_opts.window_type = window
    bank = knf.OnlineFbank(options)
    bank.accept_waveform(rate, (signal * 32768).tolist())
    bank.input_finished()
    return np.array([bank.get_frame(frame) for frame in range(bank.num_frames_ready)])


def assert_like_kaldi(found, expected):
    assert found.shape == expected.shape
    assert np.abs(found - expected).max() < 0.02 and np.abs(found - expected).mean() < 1e-4


def ludwigs(signal, rate, features):
    """The formulas, a frame at a time."""
    width, shift = int(rate * 0.04), int(rate * 0.02)
    signal = signal.astype(float)
    signal = np.append(signal[0], signal[1:] - 0.97 * signal[:-1])
    mels = np.linspace(0, 2595 * np.log10(1 + rate / 2 / 700), 82)
    edges = np.floor((width + 1) * 700 * (10 ** (mels / 2595) - 1) / rate).astype(int)
    filters = np.zeros((80, width // 2 + 1))
    for weights, low, peak, high in zip(filters, edges, edges[1:], edges[2:], strict=False):
        weights[low:peak] = [(n - low) / (peak - low) for n in range(low, peak)]
        weights[peak:high] = [(high - n) / (high - peak) for n in range(peak, high)]
    rows = []
    for number in range(math.ceil((len(signal) - width) / shift + 1)):
        frame = signal[number * shift :][:width]
        frame = np.pad(frame - frame.mean() * (features == "ludwig-fbank"), (0, width - len(frame))) * np.hamming(width)
        x, y = np.fft.rfft(frame), np.fft.rfft(frame * np.arange(width))
        rows.append({
            "ludwig-fbank": np.log(filters @ abs(x) ** 2 + 1e-10),
            "stft": abs(x),
            "stft-phase": np.append(np.angle(x), abs(x)),
            "group-delay": (x * y.conj()).real / (abs(x) ** 2 + 1e-10),
        }[features])  # fmt: skip
    return np.array(rows)


def test_both_fbank_styles_match_the_expected_values():
    root = needs.shared("media")
    for key, expected in np.load(root / "expected" / "fbank.npz").items():
        style, stem = key.split("__")
        signal, rate = soundfile.read(next(root.glob(f"*/{stem}.wav")), 32_100, dtype="float32")
        found = AudioDecoder("fbank" if style == "kaldi" else "ludwig-fbank")(floats(signal, rate))
        np.testing.assert_allclose(found, expected, atol=2e-3, rtol=0, strict=True, err_msg=key)


def test_the_spoken_digits_build_to_kaldis_features(build, tmp_path):
    build("media", manifest=needs.shared("media", "digits.csv"), kind="audio")
    found = tensormill.open_dataset(tmp_path / "out")[:]
    assert found["label"].tolist() == [int(path[7]) for path in found["path"]] and len(found["path"]) == 200
    for path, features in zip(found["path"], found["features"], strict=True):
        assert_like_kaldi(features, kaldis(*soundfile.read(needs.shared("media", path))))


@pytest.mark.parametrize("rate", [8000, 11025, 16000, 22050, 44100, 48000])
@pytest.mark.parametrize("window", ["povey", "hamming"])
def test_fbank_matches_kaldi_at_any_rate_and_over_an_offset(rate, window):
    signal = tone(seconds=1.5, rate=rate) + np.float32(0.1)
    assert_like_kaldi(AudioDecoder(window=window)(floats(signal, rate)), kaldis(signal, rate, window))


def test_a_loud_tone_leaves_no_rounding_in_quiet_bands():
    signal = (0.9 * np.sin(2 * np.pi * 6000 * np.arange(16000) / 16000 + 0.3)).astype(np.float32)
    signal += np.random.default_rng(0).normal(0, 1e-5, len(signal)).astype(np.float32)
    frames = np.lib.stride_tricks.sliding_window_view(32768 * signal.astype(float), 400)[::160]
    frames = frames - frames.mean(axis=1, keepdims=True)
    frames = frames - 0.97 * np.hstack([frames[:, :1], frames[:, :-1]])
    power = np.abs(np.fft.rfft(frames * np.abs(np.hanning(400)) ** 0.85, 512)) ** 2
    mels = 1127 * np.log1p(np.arange(257) * 16000 / 512 / 700)
    edges = np.linspace(1127 * np.log1p(20 / 700), mels[-1], 82)
    filters = np.array([np.interp(mels, edges[band : band + 3], [0, 1, 0]) for band in range(80)])
    np.testing.assert_allclose(AudioDecoder()(floats(signal)), np.log(power @ filters.T), atol=1e-4, rtol=0)


def test_fbank_of_silence_is_kaldis_floor():
    assert_like_kaldi(AudioDecoder()(floats(np.zeros(800))), kaldis(np.zeros(800), 16000))


@given(
    st.integers(900, 40_000),
    st.sampled_from([8000, 11025, 16000, 22050]),
    st.sampled_from(["ludwig-fbank", "stft", "stft-phase", "group-delay"]),
)
def test_ludwigs_features_follow_their_formulas(samples, rate, features):
    signal = tone(seconds=samples / rate, rate=rate)
    found = AudioDecoder(features)(floats(signal, rate))
    np.testing.assert_allclose(found, ludwigs(signal, rate, features).astype(np.float32), 1e-5, 1e-5, strict=True)


@pytest.mark.parametrize(
    ("features", "shape"),
    [("fbank", (748, 80)), ("ludwig-fbank", (374, 80)), ("stft-phase", (374, 642)), ("raw", (120_000, 1))],
)
@pytest.mark.parametrize(("seconds", "rate"), [(1.003, 16000), (8, 16000), (8, 44100)])
def test_max_seconds_crops_or_pads_the_whole_clips_features(features, shape, seconds, rate):
    data, decoder = floats(tone(seconds=seconds, rate=rate), rate), AudioDecoder(features, 16000, 7.5, pad_value=-7)
    whole, clip = AudioDecoder(features, 16000)(data), decoder.clip(data)
    assert clip.features.shape == shape == decoder.sample_shape and clip.length == min(len(whole), shape[0])
    np.testing.assert_allclose(clip.features[: clip.length], whole[: clip.length], atol=1e-5)
    assert (clip.features[clip.length :] == -7).all()


def test_fbank_has_one_shape_whatever_the_rate():
    assert {AudioDecoder(max_seconds=7.5)(floats(tone(rate=r), r)).shape for r in (8000, 22050, 44100)} == {(748, 80)}


def test_per_file_normalisation_comes_before_cropping():
    data = floats(tone(seconds=1))
    whole = AudioDecoder("stft")(data).astype(float)
    found = AudioDecoder("stft", max_seconds=0.5, normalize="per-file")(data)
    np.testing.assert_allclose(found, ((whole - whole.mean(0)) / (whole.std(0, ddof=1) + 1e-10))[:24], atol=1e-5)


def test_channels_are_averaged_unless_one_is_chosen():
    data = floats(np.tile([0.5, -0.25], (10, 1)))
    assert [AudioDecoder("raw", channel=channel)(data)[3, 0] for channel in (None, 0, 1)] == [0.125, 0.5, -0.25]
    with pytest.raises(ItemError, match="no channel 2"):
        AudioDecoder("raw", channel=2)(data)


@given(st.integers(1, 3000), st.integers(1, 6), st.binary(max_size=9))
def test_our_own_reading_of_a_plain_wav_equals_libsndfiles(samples, channels, note):
    data = recorded(np.random.default_rng(samples).uniform(-1, 1, (samples, channels)))
    chunk = b"note" + len(note).to_bytes(4, "little") + note + bytes(len(note) % 2)
    data = b"RIFF" + (len(data) + 2 * len(chunk) - 8).to_bytes(4, "little") + data[8:36] + chunk + data[36:] + chunk
    expected, _ = soundfile.read(io.BytesIO(data), dtype="float32", always_2d=True)
    assert isinstance(waveform.open_sound(data), waveform.PlainWav)
    np.testing.assert_array_equal(AudioDecoder("raw", channel=channels - 1)(data), expected[:, -1:], strict=True)


def test_resampling_keeps_low_tones_and_removes_those_that_would_alias():
    t = np.arange(44100) / 44100
    found = AudioDecoder("raw", 8000)(floats(0.4 * np.sin(2e3 * np.pi * t) + 0.4 * np.sin(14e3 * np.pi * t), 44100))
    assert np.abs(found[:, 0] - 0.4 * np.sin(2e3 * np.pi * np.arange(8000) / 8000))[50:-50].max() < 0.002


def test_the_same_samples_in_three_formats_give_the_same_features():
    first, *others = map(AudioDecoder(), needs.shared("media", "audio").glob("*_clip_*"))
    assert len(others) == 2 and all(np.array_equal(first, other) for other in others)


@pytest.mark.parametrize("format", ["WAV", "WAVEX", "RF64", "AIFF", "FLAC", "OGG", "MP3"])
@pytest.mark.parametrize("max_seconds", [None, 0.1])
def test_a_whole_file_is_read_and_any_shorter_piece_of_it_fails(format, max_seconds):
    data, decoder = recorded(tone(seconds=2), format=format), AudioDecoder("raw", max_seconds=max_seconds)
    assert np.abs(decoder(data)[:, 0] - tone(seconds=2)[: 1600 if max_seconds else None]).mean() < 0.03
    for size in (*range(50, len(data), len(data) // 9), len(data) - 2):
        with pytest.raises(ItemError, match=r"truncated|damaged"):
            decoder(data[:size])


def test_an_ogg_or_mp3_cut_between_its_pages_or_frames_fails():
    ogg, mp3 = (recorded(tone(seconds=4), format=format) for format in ("OGG", "MP3"))
    for data in (ogg[: ogg.rindex(b"OggS")], mp3[: list(damage_checks._mp3_frames(mp3))[-5]]):
        with pytest.raises(ItemError, match="truncated"):
            AudioDecoder()(data)


def test_a_wav_that_was_written_to_a_pipe_is_whole():
    data = bytearray(recorded(tone()))
    data[4:8] = data[40:44] = b"\xff" * 4
    assert len(AudioDecoder("raw")(data)) == 8000


@pytest.mark.parametrize(("rate", "channels"), [(8000, 1), (16000, 2), (44100, 1), (44100, 2)])
def test_an_mp3_whose_header_is_absent_or_wrong_is_read_to_its_end(rate, channels):
    signal = np.append(tone(seconds=1, rate=rate), np.zeros(2 * rate))
    data = recorded(np.tile(signal[:, None], channels), rate, "MP3", bitrate_mode="VARIABLE", compression_level=0.5)
    headless = data[list(damage_checks._mp3_frames(data))[1] :]
    assert soundfile.info(io.BytesIO(headless)).frames < 2 * rate
    assert 0 <= len(AudioDecoder("raw")(headless)) - 3 * rate < 2500
    assert 0 <= len(AudioDecoder("raw")(data + data)) - 6 * rate < 6000


def test_tags_around_an_mp3_change_nothing():
    data, art = recorded(tone(), format="MP3"), random.Random(0).randbytes(100)
    tagged = b"ID3\3\0\0\0\0\0\x64" + bytes(100) + data + art + b"\xff\xfb\x90\x64" + b"TAG" + bytes(125)
    assert np.array_equal(AudioDecoder()(tagged), AudioDecoder()(data))


@pytest.mark.parametrize(
    ("data", "reason"),
    [
        (b"<html>not found</html>", "not audio"),
        (floats(np.zeros(0)), "no samples"),
        (floats(np.zeros(399)), "too short for one frame"),
        (floats(np.full(500, np.nan)), "NaN"),
        (floats(np.zeros(500), 7), "rate of 7 Hz"),
        (recorded(tone(), format="OGG") * 2, "several Ogg streams"),
        (recorded(tone(), format="MP3") + recorded(tone(), 44100, "MP3"), "change partway"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_cannot_be_used_fails_with_its_reason(data, reason):
    with pytest.raises(ItemError, match=reason):
        AudioDecoder()(data)


@pytest.mark.parametrize(
    "options",
    [
        {"features": "mfcc"},
        {"sample_rate": 0},
        {"max_seconds": 0.01},
        {"bands": 1.5},
        {"sample_rate": 8000, "fft_size": 64},
    ],
)
def test_bad_options_are_refused(options):
    with pytest.raises(Refused):
        AudioDecoder(**options)


@pytest.mark.filterwarnings("ignore")
def test_mutated_files_decode_or_fail_with_a_reason():
    for seed in range(200):
        media_files.once(random.Random(seed))
