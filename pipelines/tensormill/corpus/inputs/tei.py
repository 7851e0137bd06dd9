"""The running text of a TEI or EpiDoc file. Nothing outside the file is ever fetched or read."""

import html.entities
import re
from collections.abc import Iterator
from pathlib import Path
from xml.etree.ElementTree import Element, ParseError, XMLParser
from xml.parsers.expat import ErrorString, errors

from tensormill import Refused
from tensormill.tables import Dialect, limits, read_blocks, read_text

XML_BYTES, XML_NESTING = limits.LINE_BYTES // 2, 200

_DECLARED = re.compile(rb"""\s*<\?xml[^>]{0,100}?encoding\s*=\s*["']([\w.-]+)""")
_DROPPED = frozenset({"note", "bibl", "rdg", "biblStruct", "listBibl", "wit", "witDetail", "fw", "desc", "figDesc"})
_BREAKS = frozenset({"lb", "pb", "cb", "gb"})
_APART = frozenset(
    {"ab", "cell", "closer", "gap", "head", "item", "l", "label", "lg", "opener", "p", "row", "sp", "space"}
    | {"speaker", "stage", "trailer", "div", *(f"div{level}" for level in range(8))}
)
_PREFERRED = ("corr", "reg", "expan", "add")  # the editor's branch, or the scribe's second thought
_JOIN = "\0"  # XML cannot hold it


def read_tei(path: Path, encoding: str | None, name: str) -> str:
    """Raises `Refused`, with the line, if the file is not such XML."""
    content = read_text(path, encoding or _declared_encoding(path, name), name, most_bytes=XML_BYTES)
    return tei_text(content, name)


def tei_text(content: str, name: str) -> str:
    root = _parsed(content, name)
    editions = (div for div in root.iter() if _tag(div) == "div" and div.get("type") == "edition")
    bodies = (body for text in root.iter() if _tag(text) == "text" for body in text if _tag(body) == "body")
    edition = next(editions, None)
    chosen = list(bodies) if edition is None else [edition]
    if not chosen:
        raise Refused(f'{name}: no <text><body> and no <div type="edition">, so it is not TEI or EpiDoc.')
    pieces: list[str] = []
    try:
        for element in chosen:
            _collect(element, pieces, 0)
            pieces.append(" ")
    except RecursionError:
        raise Refused(f"{name}: nested deeper than the limit of {XML_NESTING} elements.") from None
    return "".join(" ".join(run.split()) for run in "".join(pieces).split(_JOIN))


def _declared_encoding(path: Path, name: str) -> str | None:
    """Editors save as UTF-8 or UTF-16 whatever the declaration says, so those two are told from the bytes."""
    declared = _DECLARED.match(next(read_blocks(path, name), b""))
    if not declared or declared[1].lower().startswith(b"utf"):
        return None
    try:
        return Dialect(encoding=declared[1].decode()).encoding
    except Refused:
        raise Refused(f'{name}, line 1: the encoding "{declared[1].decode()}" is unknown. Give --encoding.') from None


def _parsed(content: str, name: str) -> Element:
    """ElementTree loads no DTD and no external entity, and expat limits how far internal ones may grow."""
    parser = XMLParser()
    parser.entity.update(html.entities.entitydefs)  # what the DTDs of older files define
    markup = content.lstrip()
    try:
        parser.feed(markup)
        root: Element = parser.close()
    except ParseError as error:
        line = error.position[0] + content.count("\n", 0, len(content) - len(markup))
        undefined = error.code == errors.codes[errors.XML_ERROR_UNDEFINED_ENTITY]
        cure = "External entities and DTDs are never read: write the text out" if undefined else "Mend the file"
        raise Refused(f"{name}, line {line}: not valid XML ({ErrorString(error.code)}). {cure}.") from None
    return root


def _collect(element: Element, pieces: list[str], depth: int) -> None:
    tag = _tag(element)
    if depth > XML_NESTING:
        raise RecursionError
    if tag in _DROPPED:
        return
    if tag in _BREAKS or element.get("break") == "no":
        pieces.append(_JOIN if element.get("break") == "no" else " ")
    pieces.append(" " * (tag in _APART))
    for content in _contents(element, tag):
        if isinstance(content, str):
            pieces.append(content)
        else:
            _collect(content, pieces, depth + 1)
    pieces.append(" " * (tag in _APART))


def _contents(element: Element, tag: str) -> Iterator[str | Element]:
    """White space between alternatives is only layout, and may lie inside a word."""
    if tag in ("choice", "subst") and len(element):
        yield next((branch for branch in element if _tag(branch) in _PREFERRED), element[0])
    elif tag == "app":
        yield from element
    else:
        yield element.text or ""
        for child in element:
            yield child
            yield child.tail or ""


def _tag(element: Element) -> str:
    return element.tag.rpartition("}")[2]
