"""Fill in the length of audio that was written to a pipe.

A program that cannot seek back leaves zero or a huge number where the header states the length. libsndfile then finds
no samples, or waits for more than there are. Such a file is only known to be cut off if it ends within a frame.
"""

import struct
from collections.abc import Iterator

from tensormill.media.audio.damage_checks import chunks_of, ogg_pages, truncated

_LEAST_PLACEHOLDER = 0x7EFF_0000
"""sox states just under 0x7F00_0000 bytes in an AIFF, and others state more. No file that we read is that long."""

_UNPACKED_CODINGS = (1, 3, 6, 7, 0xFFFE)  # PCM, float, A-law, mu-law and "extensible"
_UNPACKED_AIFF = (b"", b"NONE", b"twos", b"sowt", b"fl32", b"fl64", b"FL32", b"FL64")
_WAVE64 = b"riff\x2e\x91\xcf\x11"
_OGG_FLAC = b"\x7fFLAC"
_LEAST_FLAC_PLACEHOLDER = 1 << 28  # in samples; flac copies it from the header of a piped WAV
_LONGEST_FLAC_FRAME = 2 << 20
_MOST_FLAC_TRIES = 4


def with_length(content: bytes) -> bytes:
    """The content with its true length in the header, if that was left open. Any other file is returned as it is."""
    if content.startswith(_WAVE64):
        content = _piped_wave64_as_wav(content) or content
    if content.startswith((b"RIFF", b"RF64", b"RIFX", b"FORM")):
        return _sized_chunks(content)
    if content.startswith(b"OggS") and content.startswith(_OGG_FLAC, 28):  # libsndfile reads FLAC only outside Ogg
        content = b"".join(ogg_pages(content))[9:]
    return _counted_flac(content) if content.startswith(b"fLaC") else content


def _sized_chunks(content: bytes) -> bytes:
    order = ">" if content.startswith((b"RIFX", b"FORM")) else "<"
    headers: dict[bytes, tuple[int, bytes]] = {}
    for name, start, size in chunks_of(content):
        if name in (b"data", b"SSND"):
            break
        headers[name] = start, content[start : start + min(size, 32)]
    else:
        return content
    (outer_size,) = struct.unpack_from(f"{order}I", content, 4)
    long_at, long_sizes = headers.get(b"ds64", (0, b""))
    if len(long_sizes) >= 16:
        outer_size, size = struct.unpack_from("<2Q", long_sizes)
    before_samples, present = 8 * (name == b"SSND"), len(content) - start
    is_unfinished = size <= before_samples and outer_size + 8 <= start + before_samples
    is_placeholder = size >= _LEAST_PLACEHOLDER and (size < 2**32 or size >= 2**62) and size > present
    if not (is_unfinished or (is_placeholder and (not long_sizes or size >= 2**32 - 1))):
        return content
    frame = _frame_bytes(headers, order)
    spare = (present - before_samples) % frame
    is_padding = spare == 1 and present % 2 == 0
    if spare and not is_padding and b"LIST" not in content[-1024:]:  # GStreamer puts its tags after the samples
        raise truncated("it ends within a sample")
    mended = bytearray(content)
    if len(long_sizes) >= 16:
        struct.pack_into("<2Q", mended, long_at, len(content) - 8, present)
    else:
        struct.pack_into(f"{order}I", mended, 4, len(content) - 8)
        struct.pack_into(f"{order}I", mended, start - 4, present)
    return bytes(mended)


def _frame_bytes(headers: dict[bytes, tuple[int, bytes]], order: str) -> int:
    """The size of one sample of every channel, or 1 if the samples are compressed."""
    if len(wav := headers.get(b"fmt ", (0, b""))[1]) >= 14:
        coding, frame = struct.unpack_from(f"{order}H10xH", wav)
        return max(1, frame) if coding in _UNPACKED_CODINGS else 1
    if len(aiff := headers.get(b"COMM", (0, b""))[1]) >= 18 and aiff[18:22] in _UNPACKED_AIFF:
        channels, bits = struct.unpack_from(">H4xH", aiff)
        return max(1, int(channels * -(-bits // 8)))
    return 1


def _piped_wave64_as_wav(content: bytes) -> bytes | None:
    """sox writes the header again, before and after the samples, each time that it fails to seek."""
    data_at = content.find(b"data\xf3\xac\xd3\x11", 0, 4096)
    if data_at < 0 or 0 < int.from_bytes(content[16:24], "little") < 2**62 or not content.startswith(b"fmt ", 40):
        return None
    start, stop = data_at + 24, len(content)
    if content.startswith(_WAVE64, start):
        start, stop = 2 * start, stop - start * content.startswith(_WAVE64, stop - start)
    coding = content[64 : min(data_at, 40 + int.from_bytes(content[56:64], "little"))]
    return b"RIFF\0\0\0\0WAVEfmt " + struct.pack("<I", len(coding)) + coding + b"data\0\0\0\0" + content[start:stop]


def _counted_flac(content: bytes) -> bytes:
    """The last frame's header gives its first sample and its length, and its checksum shows that it is whole."""
    if len(content) < 42:
        return content
    facts = int.from_bytes(content[18:26], "big")  # the rate, channels and bits, and then 36 bits of length
    stated, channels, has_md5 = facts % 2**36, (facts >> 41) % 8 + 1, any(content[26:42])
    if stated and (has_md5 or stated * channels < _LEAST_FLAC_PLACEHOLDER):
        return content
    first, is_last = 4, False
    while not is_last and first + 4 <= len(content):
        is_last, first = content[first] >= 0x80, first + 4 + int.from_bytes(content[first + 1 : first + 4], "big")
    for _, (start, samples) in zip(range(_MOST_FLAC_TRIES), _flac_frames_from_the_end(content, first), strict=False):
        if samples < 2**36 and not _crc(content[start:], _CRC16, 16):
            # The other metadata is dropped, because its table of seek points was never filled in either.
            facts += samples - stated
            return b"fLaC\x80" + content[5:18] + facts.to_bytes(8, "big") + content[26:42] + content[first:]
    raise truncated("it ends within a FLAC frame, or before the first")


def _flac_frames_from_the_end(content: bytes, first: int) -> Iterator[tuple[int, int]]:
    """Where each thing that looks like a frame starts, and how many samples the file has up to its end (RFC 9639)."""
    sync, usual_length, start = content[first : first + 2], int.from_bytes(content[10:12], "big"), len(content)
    if sync not in (b"\xff\xf8", b"\xff\xf9"):
        return
    while (start := content.rfind(sync, max(first, len(content) - _LONGEST_FLAC_FRAME), start)) >= 0:
        header = content[start : start + 16].ljust(16, b"\0")
        length_code, rate_code = divmod(header[2], 16)
        ones = 8 - (header[4] ^ 0xFF).bit_length()  # The number is spelled as UTF-8 spells a character.
        number, at = header[4] & (0x7F >> ones), 4 + max(1, ones)
        for byte in header[5:at]:
            number = number << 6 | byte & 0x3F
        if length_code in (6, 7):
            length, at = int.from_bytes(header[at : at + length_code - 5], "big") + 1, at + length_code - 5
        else:
            length = 192 if length_code == 1 else (144 if length_code < 6 else 1) << length_code
        at += {12: 1, 13: 2, 14: 2}.get(rate_code, 0)
        if length_code and not _crc(header[: at + 1], _CRC8, 8):
            yield start, length + (number if sync == b"\xff\xf9" else number * usual_length)


def _crc_table(polynomial: int, bits: int) -> list[int]:
    table = [byte << (bits - 8) for byte in range(256)]
    for _ in range(8):
        table = [(crc << 1) ^ (polynomial if crc >> (bits - 1) else 0) for crc in table]
    return table


def _crc(data: bytes, table: list[int], bits: int) -> int:
    """It is 0 for data that ends in its own checksum."""
    crc, mask = 0, (1 << bits) - 1
    for byte in data:
        crc = (crc << 8) & mask ^ table[(crc >> (bits - 8)) ^ byte]
    return crc


_CRC8, _CRC16 = _crc_table(0x107, 8), _crc_table(0x18005, 16)
