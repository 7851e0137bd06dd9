"""Find what libsndfile would pass off as a shorter clip: a file that is cut off, or whose length it guesses."""

import struct
from collections.abc import Iterator

from tensormill import ItemError

_OGG_FIRST, _OGG_LAST = 2, 4
_MPEG1 = 3
_MP3_RATES = {_MPEG1: (44100, 48000, 32000), 2: (22050, 24000, 16000), 0: (11025, 12000, 8000)}
_MPEG1_KBITS = (0, 32, 40, 48, 56, 64, 80, 96, 112, 128, 160, 192, 224, 256, 320, 0)
_MPEG2_KBITS = (0, 8, 16, 24, 32, 40, 48, 56, 64, 80, 96, 112, 128, 144, 160, 0)


def whole_file(content: bytes) -> bytes:
    """The content, as libsndfile will decode all of it; or raises `ItemError`."""
    if content.startswith((b"RIFF", b"RF64", b"RIFX", b"FORM")):
        _check_chunks(content)
    elif content.startswith(b"OggS"):
        ogg_pages(content)
    elif content.startswith((b"ID3", b"\xff")):
        return _counted_mp3(content)
    return content


def truncated(how: str) -> ItemError:
    return ItemError(f"the audio is truncated: {how}")


def chunks_of(content: bytes) -> Iterator[tuple[bytes, int, int]]:
    """The name, start and stated size of each chunk of a WAV or AIFF file."""
    header, start = ">4sI" if content.startswith((b"RIFX", b"FORM")) else "<4sI", 12
    while start + 8 <= len(content):
        name, size = struct.unpack_from(header, content, start)
        yield name, start + 8, size
        start += 8 + size + size % 2


def _check_chunks(content: bytes) -> None:
    long_size = 0
    for name, start, size in chunks_of(content):
        if name == b"ds64":
            long_size = int.from_bytes(content[start + 8 : start + 16], "little")
        elif name in (b"data", b"SSND"):
            stated = long_size or size
            if stated > len(content) - start:
                raise truncated(f"{len(content) - start:,} of its {stated:,} bytes of samples are there")
            return


def ogg_pages(content: bytes) -> list[memoryview]:
    """What each page holds. Raises `ItemError` unless they are one whole stream."""
    start, flags, ended, bodies = 0, 0, False, []
    while content.startswith(b"OggS", start) and start + 27 <= len(content):
        flags, segments = content[start + 5], content[start + 26]
        if ended and flags & _OGG_FIRST:
            raise ItemError("it holds several Ogg streams end to end, and only the first would be read. Split it.")
        ended = ended or bool(flags & _OGG_LAST)
        body = start + 27 + segments
        start = body + sum(content[start + 27 : body])
        bodies.append(memoryview(content)[body:start])
    if start > len(content) or not flags & _OGG_LAST:
        raise truncated("the end of its Ogg stream is missing")
    return bodies


def _counted_mp3(content: bytes) -> bytes:
    """A decoder takes the length from a Xing frame at the front, or else guesses it from the first bit rate.

    Where that would lose sound (a varying bit rate, or files joined end to end), a true Xing frame is put there.
    """
    frames = list(_mp3_frames(content))
    if not frames:
        return content
    if len({(content[at + 1] & 0x18, content[at + 2] & 0x0C, content[at + 3] >> 6 == 3) for at in frames}) > 1:
        raise ItemError("its rate or channels change partway, and only the first part would be read. Split it.")
    first, header = frames[0], content[frames[0] : frames[0] + 4]
    mono, mpeg1 = header[3] >> 6 == 3, header[1] >> 3 & 3 == _MPEG1
    tag_at = 4 + ((17 if mono else 32) if mpeg1 else (9 if mono else 17))
    tag = content[first + tag_at : first + tag_at + 12].ljust(12, b"\0")
    if tag.startswith((b"Xing", b"Info")) and tag[7] & 1:
        stated, frames = int.from_bytes(tag[8:], "big"), frames[1:]
        if len(frames) < stated - 1:  # some encoders count the Xing frame too
            raise truncated(f"{len(frames):,} of its {stated:,} MP3 frames are there")
        if len(frames) <= stated:
            return content
    elif len({content[start + 2] >> 4 for start in frames}) == 1:
        return content
    roomy = bytes([header[0], header[1] | 1, header[2] & 0x0C | 0x90, header[3]])
    xing = roomy.ljust(tag_at, b"\0") + struct.pack(">4sII", b"Xing", 1, len(frames))
    return xing.ljust(_mp3_frame_size(roomy), b"\0") + content[frames[0] :]


def _mp3_frames(content: bytes) -> Iterator[int]:
    """Where each frame starts. Tags and other bytes between frames are passed over."""
    start, in_step = 0, False
    while 0 <= start < len(content):
        size = _mp3_frame_size(content[start : start + 4])
        if content.startswith(b"ID3", start):
            start += 10 + sum((byte & 0x7F) << 7 * (3 - i) for i, byte in enumerate(content[start + 6 : start + 10]))
            if content.startswith(b"fLaC", start):
                return
        elif size and (in_step or _starts_a_run(content, start)):
            if start + size > len(content):
                raise truncated("it ends within an MP3 frame")
            yield start
            start, in_step = start + size, True
        else:
            start, in_step = content.find(b"\xff", start + 1), False


def _starts_a_run(content: bytes, start: int) -> bool:
    """Other data can look like one frame, but hardly like four in a row."""
    for _ in range(4):
        if not (size := _mp3_frame_size(content[start : start + 4])):
            return start == len(content)
        start += size
    return True


def _mp3_frame_size(header: bytes) -> int:
    """In bytes, or 0 if this is no header of MPEG layer III."""
    if len(header) < 4 or header[0] != 0xFF or header[1] & 0xE6 != 0xE2:
        return 0
    version, rate = header[1] >> 3 & 3, header[2] >> 2 & 3
    kbits = (_MPEG1_KBITS if version == _MPEG1 else _MPEG2_KBITS)[header[2] >> 4]
    if version not in _MP3_RATES or rate == 3 or not kbits:
        return 0
    return (144_000 if version == _MPEG1 else 72_000) * kbits // _MP3_RATES[version][rate] + (header[2] >> 1 & 1)
