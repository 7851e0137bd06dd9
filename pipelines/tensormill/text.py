"""Users' text made safe to store and to show, and sizes and times as people read them."""

import html
import math
import re
from collections.abc import Iterable, Sequence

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


def html_table(caption: str, headings: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """A small table for a notebook, which gives it its style. Everything in it is text."""

    def cells(element: str, texts: Sequence[str]) -> str:
        style = "text-align: left; white-space: pre"
        return "".join(f'<{element} style="{style}">{html.escape(harmless(one))}</{element}>' for one in texts)

    body = "".join(f"<tr>{cells('td', row)}</tr>" for row in rows)
    table = f"<table><thead><tr>{cells('th', headings)}</tr></thead><tbody>{body}</tbody></table>"
    return f"<div><p>{html.escape(harmless(caption))}</p>{table}</div>"
