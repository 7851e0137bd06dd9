"""Decide a file's text encoding, once for the whole file."""

import codecs
import re
from collections.abc import Iterable

from tensormill.tables import limits

UTF8, WINDOWS = "utf-8", "cp1252"

_MARKS = (
    (codecs.BOM_UTF8, UTF8),
    (codecs.BOM_UTF32_LE, "utf-32-le"),
    (codecs.BOM_UTF32_BE, "utf-32-be"),
    (codecs.BOM_UTF16_LE, "utf-16-le"),
    (codecs.BOM_UTF16_BE, "utf-16-be"),
)
_ENOUGH_EVIDENCE = 1_000
_BAD_BYTE = re.compile("[\udc80-\udcff]")
_WIDE = re.compile("[\x80-\udc7f\udd00-\U0010ffff]")
# Unassigned or very rare in Windows-1252, and typical of damage: þ, ÿ, and the first half of a cut UTF-8 pair.
_DAMAGE = frozenset(chr(0xDC00 + byte) for byte in b"\x81\x8d\x8f\x90\x9d\xc2\xc3\xfe\xff")


def detect_encoding(blocks: Iterable[bytes]) -> str:
    """By the byte-order mark, else by the zeros of UTF-16, else UTF-8 unless most non-ASCII bytes speak against it.

    So UTF-8 with a stray byte stays UTF-8, and only that byte's row is lost.
    """
    decoder = codecs.getincrementaldecoder(UTF8)("surrogateescape")
    good, bad, first, line_bytes = 0, [], True, 0
    for block in blocks:
        if first and (wide := _announced(block)):
            return wide
        first, line_bytes = False, 0 if b"\n" in block or b"\r" in block else line_bytes + len(block)
        if line_bytes > limits.LINE_BYTES:
            break  # reading will refuse this line, which may have no end
        if not block.isascii() or decoder.getstate()[0]:
            text = decoder.decode(block)
            bad += _BAD_BYTE.findall(text)
            good += len(_WIDE.findall(text))
            if good + len(bad) >= _ENOUGH_EVIDENCE:
                break
    else:
        bad += _BAD_BYTE.findall(decoder.decode(b"", final=True))
    return WINDOWS if sum(byte not in _DAMAGE for byte in bad) > good else UTF8


def _announced(head: bytes) -> str | None:
    for mark, encoding in _MARKS:
        if head.startswith(mark):
            return encoding
    head = head[:4096]
    even, odd = head[::2].count(0), head[1::2].count(0)
    if max(even, odd) > max(1, len(head) // 20) and min(even, odd) * 10 < max(even, odd):
        return "utf-16-le" if odd > even else "utf-16-be"
    return None
