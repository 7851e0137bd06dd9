"""HTML and SVG in which everything is text unless it was made here, and values as people read them."""

import html
import math
from collections.abc import Iterable, Sequence
from numbers import Integral, Real
from typing import Any

from tensormill.text import harmless

_VOID = ("img", "link", "meta")


class Html(str):
    """Markup. Joining it with `+` or in an f-string gives plain text again, which is the safe way to fail."""


def tag(element: str, /, *children: Any, **attributes: Any) -> Html:
    """Children are markup, text, None, or iterables of those. `cls` is the class, and `_` in a name is `-`."""
    names = {"class" if name == "cls" else name.replace("_", "-"): value for name, value in attributes.items()}
    opening = "".join(f' {name}="{_escaped(value)}"' for name, value in names.items() if value is not None)
    return Html(f"<{element}{opening}>" + ("" if element in _VOID else f"{joined(children)}</{element}>"))


def joined(children: Any) -> Html:
    if isinstance(children, Html):
        return children
    if isinstance(children, Iterable) and not isinstance(children, str):
        return Html("".join(map(joined, children)))
    return Html("" if children is None else _escaped(children))


def card(title: Any, *children: Any, note: Any = None, cls: str = "") -> Html:
    """A box with a title, and perhaps a note beside the title."""
    heading = tag("header", tag("h3", title), None if note is None else tag("span", note, cls="note"))
    return tag("article", heading, *children, cls=f"card {cls}".strip())


def table(headings: Sequence[str], rows: Iterable[Iterable[Any]], *, cls: str | None = None) -> Html:
    """A table that scrolls if it is too wide."""
    head = tag("thead", tag("tr", (tag("th", heading) for heading in headings))) if headings else None
    body = tag("tbody", (tag("tr", (tag("td", cell) for cell in row)) for row in rows))
    return tag("div", tag("table", head, body, cls=cls), cls="scroll")


def pairs(values: Iterable[tuple[Any, Any]]) -> Html:
    return tag("dl", ((tag("dt", name), tag("dd", value)) for name, value in values))


def number(value: Any) -> str:
    """A number for people to read, with marks between its thousands. NaN is "none"."""
    if isinstance(value, Integral):
        return f"{int(value):,}"
    if math.isnan(value):
        return "none"
    return f"{value:,.0f}" if 1e3 <= abs(value) < 1e10 else f"{value + 0.0:.4g}"


def percent(share: float) -> str:
    """A share between 0 and 1 as a percentage. A tiny share is never shown as zero."""
    return "<0.1%" if 0 < share < 0.001 else f"{share:.1%}".replace(".0%", "%")


def counted(count: int, noun: str) -> str:
    """A count with its noun, such as "1 row" or "1,200 rows"."""
    return f"{count:,} {noun}" + "s" * (count != 1)


def clipped(text: str, most: int = 120) -> str:
    return text if len(text) <= most else text[: most - 1] + "…"


def listed(names: Sequence[str], most: int = 8) -> str:
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(clipped(name, 80) for name in names[:most]) + more


def shown(value: Any, most: int = 120) -> str:
    """Any value of a column or a setting, on one short line."""
    if isinstance(value, Real) and not isinstance(value, Integral):
        return number(value)
    if isinstance(value, list | tuple):
        return clipped(", ".join(shown(one, most) for one in value[:most]), most)
    return "null" if value is None else clipped(str(value), most)


def _escaped(value: Any) -> str:
    return html.escape(harmless(str(value)))
