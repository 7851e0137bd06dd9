"""A text file as UTF-8 lines, whatever its packing, encoding and line ends."""

import codecs
import logging
from collections.abc import Iterator
from itertools import islice

from tensormill.errors import Refused
from tensormill.tables import limits
from tensormill.tables.encoding import UTF8, WINDOWS, detect_encoding
from tensormill.tables.streams import Source, name_of, read_blocks
from tensormill.text import harmless

_NOT_UTF8 = "\udcff"  # encodes as the byte 0xFF
_noticed: set[str | int] = set()
codecs.register_error("tensormill.mark", lambda error: (_NOT_UTF8, getattr(error, "end", 0)))


def encoding_of(source: Source, encoding: str | None = None, name: str | None = None) -> str:
    """The given encoding, or else the file's own. A process warns once of each file that looks like cp1252."""
    if encoding:
        return codecs.lookup(encoding).name
    found = detect_encoding(read_blocks(source, name))
    if found == WINDOWS and (key := hash(source) if isinstance(source, bytes) else str(source)) not in _noticed:
        _noticed.add(key)
        logging.getLogger("tensormill").warning(
            "%s is not UTF-8, so it is read as Windows-1252. If it has another encoding, save it as UTF-8, "
            "or name the encoding of tables and texts with --encoding (such as cp1250).",
            harmless(name_of(source, name)),
        )
    return found


def read_line_blocks(source: Source, encoding: str | None = None, name: str | None = None) -> Iterator[bytes]:
    """Whole lines, about a megabyte at a time: UTF-8 without a byte-order mark, each ending in one LF.

    What could not be decoded is left as bytes that are not UTF-8, so decoding fails for that line alone.
    """
    held: list[bytes] = []
    held_bytes, blocks, encoding = 0, 0, encoding_of(source, encoding, name)
    for block in _as_utf8(source, encoding, name):
        # A CR at the very end may be half of a CRLF, so it waits for the next block.
        cut = max(last := block.rfind(b"\n"), block.rfind(b"\r", last + 1, len(block) - 1)) + 1
        if held_bytes + (block.find(b"\n") % (len(block) + 1) if cut else len(block)) > limits.LINE_BYTES:
            # Counting lines is slow, so it is left until a message needs the number.
            line = 1 + sum(lines.count(b"\n") for lines in islice(read_line_blocks(source, encoding, name), blocks))
            raise Refused(
                f"{name_of(source, name)}, line {line}: longer than the limit of {limits.LINE_BYTES >> 20} MiB. "
                "Split it, or check that this is the right file."
            )
        if cut:
            lines = _with_plain_ends(b"".join([*held, memoryview(block)[:cut]]), not blocks)
            held, held_bytes, blocks = [], 0, blocks + 1
            yield lines
        held.append(block[cut:])
        held_bytes += len(block) - cut
    if rest := _with_plain_ends(b"".join(held), not blocks):
        yield rest if rest.endswith(b"\n") else rest + b"\n"


def read_lines(source: Source, encoding: str | None = None, name: str | None = None) -> Iterator[tuple[int, bytes]]:
    """(number from 1, bytes without the line end) for each line of `read_line_blocks`, blank ones too."""
    number = 1
    for block in read_line_blocks(source, encoding, name):
        cut = block.find(b"\n", 1 << 16) + 1 if number == 1 else 0  # many callers want only the first lines
        for part in (block[:cut], block[cut:]):
            lines = part.split(b"\n")[:-1]
            yield from enumerate(lines, number)
            number += len(lines)


def read_text(
    source: Source, encoding: str | None = None, name: str | None = None, *, most_bytes: int = limits.WHOLE_TEXT_BYTES
) -> str:
    """A whole file as text with LF line ends. A byte that cannot be decoded is refused, with its line."""
    content = bytearray()
    for block in read_line_blocks(source, encoding, name):
        content += block
        if len(content) > most_bytes:
            raise Refused(f"{name_of(source, name)}: larger than the limit of {most_bytes >> 20} MiB for such a file.")
    try:
        return content.decode()
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise Refused(f"{name_of(source, name)}, line {line}: not valid UTF-8. Save the file as UTF-8.") from None


def _as_utf8(source: Source, encoding: str, name: str | None) -> Iterator[bytes]:
    if encoding == UTF8:
        yield from read_blocks(source, name)
        return
    decoder = codecs.getincrementaldecoder(encoding)("tensormill.mark")
    try:
        for block in read_blocks(source, name):
            yield decoder.decode(block).encode(errors="surrogateescape")
        yield decoder.decode(b"", final=True).encode(errors="surrogateescape")
    except UnicodeError as error:
        raise Refused(f"{name_of(source, name)}: not {encoding} ({error}). Check --encoding.") from None


def _with_plain_ends(lines: bytes, first: bool) -> bytes:
    lines = lines.removeprefix(codecs.BOM_UTF8) if first else lines
    return lines.replace(b"\r\n", b"\n").replace(b"\r", b"\n") if b"\r" in lines else lines
