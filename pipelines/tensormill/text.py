"""Users' text made safe to store and to show, and sizes and times as people read them."""

import math
import re

_CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def printable(text: str) -> str:
    """Text that UTF-8 can hold, even if it came from a file name that is not UTF-8."""
    return text if text.isascii() else text.encode(errors="backslashreplace").decode()


def harmless(text: str) -> str:
    """Text with its control characters spelled out, so that it cannot drive a terminal."""
    return _CONTROLS.sub(lambda match: repr(match[0])[1:-1], printable(text))


def in_time(seconds: float) -> str:
    if seconds < 100:
        return f"{seconds:.1f} s" if seconds < 10 else f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 6000 else f"{seconds / 3600:.1f} h"


def in_bytes(count: float) -> str:
    power = min(5, int(math.log10(max(count, 1) / 0.9995) // 3))
    return f"{count / 1000**power:.3g} {('B', 'kB', 'MB', 'GB', 'TB', 'PB')[power]}"
