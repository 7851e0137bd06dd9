"""Audio whose writer could not seek back to fill in the length."""

import random
import struct
import subprocess

import numpy as np
import pytest

import needs
from made.media import recorded, tone
from tensormill import ItemError
from tensormill.media import AudioDecoder

SAMPLES = (tone(seconds=0.7)[:-1] * 32768).astype("<i2")
FFMPEG = "ffmpeg -v error -f s16le -ar 16000 -ac 1 -i - "
SOX = "sox -V1 -t raw -r 16000 -e signed -b 16 -c 1 - "
FLAC = "flac -s -c --force-raw-format --endian=little --sign=signed --channels=1 --bps=16 --sample-rate=16000 "
PIPES = [
    *(
        FFMPEG + options + " -"
        for options in ("-f wav", "-rf64 always -f wav", "-f flac", "-c:a flac -f ogg", "-f w64")
    ),
    *(SOX + options + " -" for options in ("-t wav", "-t aiff", "-b 24 -c 2 -t aifc", "-t flac", "-t w64")),
    *(FLAC + options + " -" for options in ("", "--ogg", "-b 192", "--lax -b 16")),
    *(FLAC + f"- | flac -s -d -c {options} -" for options in ("", "--force-aiff-format", "--force-rf64-format")),
    SOX + "-t wav - | flac -s -c -",
]


def piped(commands):
    data = SAMPLES.tobytes()
    for program, *arguments in map(str.split, commands.split("|")):
        data = subprocess.run([needs.program(program), *arguments], input=data, capture_output=True, check=True).stdout
    return data


def without_length(data):
    """A FLAC file as an encoder leaves it that cannot seek: with no count of samples and no MD5."""
    return data[:21] + bytes([data[21] & 0xF0]) + bytes(20) + data[42:]


@pytest.mark.parametrize("commands", PIPES)
def test_what_real_programs_write_to_a_pipe_gives_every_sample_unless_it_is_cut(commands):
    data = piped(commands)
    np.testing.assert_array_equal(AudioDecoder("raw")(data)[:, 0] * 32768, SAMPLES)
    np.testing.assert_array_equal(AudioDecoder("raw", max_seconds=0.1)(data)[:, 0] * 32768, SAMPLES[:1600])
    with pytest.raises(ItemError, match="truncated"):
        AudioDecoder("raw")(data[: len(data) - 3001])


@pytest.mark.parametrize("count", [1, 192, 4096, 4097, 600_000])
@pytest.mark.parametrize("rate", [16000, 11025, 37000])
def test_a_flac_with_no_length_is_measured_by_its_last_frame(count, rate):
    samples = np.resize(SAMPLES, count)
    found = AudioDecoder("raw")(without_length(recorded(samples, rate, "FLAC")))
    np.testing.assert_array_equal(found[:, 0] * 32768, samples)


def test_a_flac_that_states_its_length_fails_if_it_is_cut_between_frames():
    data = recorded(SAMPLES, format="FLAC")
    data = data[:26] + bytes(16) + data[42 : data.rindex(b"\xff\xf8")]
    assert len(AudioDecoder("raw")(without_length(data))) == 8192
    with pytest.raises(ItemError, match="truncated"):
        AudioDecoder("raw")(data)


def test_the_tags_of_a_finished_empty_wav_are_not_taken_for_samples():
    body = recorded(np.zeros(0))[8:] + b"LIST" + struct.pack("<I", 40) + b"INFO".ljust(40, b"\0")
    with pytest.raises(ItemError, match="no samples"):
        AudioDecoder("raw")(b"RIFF" + struct.pack("<I", len(body)) + body)


@pytest.mark.filterwarnings("ignore")
def test_a_damaged_header_decodes_or_fails_with_a_reason():
    short = SAMPLES[:300]
    files = [without_length(recorded(short, format="FLAC"))]
    files += [recorded(short, format=format) for format in ("WAV", "AIFF", "RF64", "W64")]
    rng, failed = random.Random(0), 0
    for _ in range(1500):
        data = bytearray(rng.choice(files))
        for start in (rng.randrange(110) for _ in range(3)):
            data[start : start + 8] = rng.choice([bytes(8), b"\xff" * 8, rng.randbytes(8), data[start : start + 8]])
        try:
            assert np.isfinite(AudioDecoder("raw")(bytes(data[: rng.choice([None, rng.randrange(1, 130)])]))).all()
        except ItemError:
            failed += 1
    assert 0 < failed < 1500
