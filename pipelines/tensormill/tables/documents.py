"""Specs, recipes and profiles, in JSON, TOML or YAML."""

import json
import tomllib
from decimal import Decimal
from pathlib import Path
from typing import Any

from tensormill.errors import Refused
from tensormill.tables import limits
from tensormill.tables.lines import read_text


def read_document(path: Path, *, exact: bool = False) -> dict[str, Any]:
    """A file's keys and values. Its suffix gives the format; without a known one, its first character does.

    With `exact`, numbers with a fraction are `Decimal`s, so that 0.1 is one tenth.
    """
    path = path if isinstance(path, Path) else Path(path)
    text = read_text(path, most_bytes=limits.DOCUMENT_BYTES)
    parsers = {".json": _json, ".toml": _toml, ".yaml": _yaml, ".yml": _yaml}
    parse = parsers.get(path.suffix.lower(), _json if text.lstrip().startswith("{") else _toml)
    try:
        document = parse(text, Decimal if exact else float)
        if isinstance(document, dict):
            _check_size(document)
    except RecursionError:
        raise Refused(f"{path}: nested deeper than the limit of {limits.NESTING} levels.") from None
    except (ValueError, ArithmeticError) as error:
        hint = " (write a Windows path in 'single quotes', or with /)" if parse is _toml and "\\" in text else ""
        raise Refused(f"{path}: {' '.join(str(error).split())}{hint}. Mend the file.") from None
    if not isinstance(document, dict):
        raise Refused(f"{path}: expected keys with values at the top, not {document!r:.40}.")
    return document


def _json(text: str, fraction: Any) -> Any:
    try:
        return json.loads(text, parse_float=fraction, object_pairs_hook=_without_repeats)
    except json.JSONDecodeError as error:
        raise ValueError(f"line {error.lineno}, column {error.colno}: not valid JSON: {error.msg}") from None


def _toml(text: str, fraction: Any) -> Any:
    return tomllib.loads(text, parse_float=fraction)


def _yaml(text: str, fraction: Any) -> Any:
    import re

    import yaml

    class Loader(yaml.SafeLoader):
        def construct_mapping(self, node: Any, deep: bool = False) -> Any:
            _without_repeats([(key.value, None) for key, _ in node.value if isinstance(key, yaml.ScalarNode)])
            return super().construct_mapping(node, deep)

    def construct_fraction(loader: Any, node: Any) -> Any:
        return fraction(repr(loader.construct_yaml_float(node)))

    tag = "tag:yaml.org,2002:float"
    Loader.add_implicit_resolver(tag, re.compile(r"[-+]?\d+\.?\d*[eE][-+]?\d+$"), list("-+0123456789"))
    Loader.add_constructor(tag, construct_fraction)
    try:
        return yaml.load(text, Loader)
    except yaml.YAMLError as error:
        raise ValueError("not valid YAML: " + str(error).replace('in "<unicode string>", ', "at ")) from None


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for key, value in pairs:
        if key in found:
            raise ValueError(f'the key "{key}" is given twice')
        found[key] = value
    return found


def _check_size(document: dict[str, Any]) -> None:
    """YAML's aliases can make a small file stand for a huge or an endless value."""
    level: list[Any] = [document]
    count = 0
    for _ in range(limits.NESTING):
        below: list[Any] = []
        for value in level:
            below += value.values() if isinstance(value, dict) else value
            if count + len(below) > limits.DOCUMENT_VALUES:
                raise ValueError(f"more than the limit of {limits.DOCUMENT_VALUES:,} values")
        level, count = [value for value in below if isinstance(value, dict | list)], count + len(below)
    if level:
        raise RecursionError
