"""Typed settings. One dataclass gives a pipeline its flags, its TOML keys and its Python arguments."""

import dataclasses
import math
import numbers
import os
import types
import typing
from collections.abc import Mapping
from dataclasses import MISSING, dataclass
from pathlib import Path
from typing import Any, Literal, TypeAlias, TypeVar

from tensormill.errors import Refused, nearest
from tensormill.store.bucket_path import path_of
from tensormill.store.client import require_reachable
from tensormill.store.urls import is_url, split_url, text_of
from tensormill.text import printable

Kind = Literal["data", "code", "selection", "export", "run"]
S = TypeVar("S")

Keys: TypeAlias = bool | tuple[str, ...]
"""The type of a flag that stands alone or names items: True for all of them, or their keys."""

_BOOLEANS = {"true": True, "false": False, "yes": True, "no": False, "1": True, "0": False}


def setting(
    default: Any = MISSING,
    *,
    kind: Kind = "data",
    help: str = "",
    metavar: str | None = None,
    minimum: float | None = None,
) -> Any:
    """A field of a settings class. Its kind says what a change to it means:

    - data: rows would differ, so it takes --overwrite. A `Path` is compared by its content.
    - code: the same, for a function or for text that may name a file ("my.py:load"), compared by content.
    - selection: only the list of items changes.
    - export: only exports are redone.
    - run: never compared.
    """
    if kind not in typing.get_args(Kind):
        raise ValueError(f'"{kind}" is not a kind of setting; {nearest(kind, typing.get_args(Kind))}')
    metadata = {"kind": kind, "help": help, "metavar": metavar, "minimum": minimum}
    return dataclasses.field(default=default, kw_only=True, metadata=metadata)


@dataclass(frozen=True)
class Setting:
    """`type` is what remains without `| None` and, if `many`, without `tuple[..., ...]`."""

    name: str
    type: Any
    many: bool
    default: Any
    kind: Kind = "data"
    help: str = ""
    metavar: str | None = None
    minimum: float | None = None

    @property
    def flag(self) -> str:
        return flag_of(self.name)


def flag_of(name: str) -> str:
    return "--" + name.replace("_", "-")


def describe(settings_class: Any) -> dict[str, Setting]:
    hints = typing.get_type_hints(settings_class)
    described = {}
    for field in dataclasses.fields(settings_class):
        hint = hints[field.name]
        if (hint != Keys or field.metadata.get("metavar") != "KEY") and typing.get_origin(hint) in (
            types.UnionType,
            typing.Union,
        ):
            hint = typing.get_args(hint)[0]  # the first alternative is the one that text is read as
        many = typing.get_origin(hint) in (tuple, list)
        default = field.default if field.default_factory is MISSING else field.default_factory()
        more = {key: field.metadata[key] for key in ("kind", "help", "metavar", "minimum") if key in field.metadata}
        described[field.name] = Setting(field.name, typing.get_args(hint)[0] if many else hint, many, default, **more)
    return described


def make_settings(settings_class: type[S], values: Mapping[str, Any]) -> S:
    """Check and convert values, whether they are a command line's text, TOML's or Python's."""
    described = describe(settings_class)
    for name in values.keys() - described.keys():
        raise Refused(f'"{name}" is not a setting; {nearest(name, described)}')
    for name, expected in described.items():
        if expected.default is MISSING and values.get(name) is None:
            raise Refused(f"{expected.flag} is required" + (f": {expected.help}" if expected.help else "."))
    given = {name: convert(described[name], value) for name, value in values.items() if value is not None}
    return settings_class(**given)


def convert(expected: Setting, value: Any) -> Any:
    if expected.type == Keys:
        return value if isinstance(value, bool) else (value,) if isinstance(value, str) else tuple(map(str, value))
    if expected.many:
        values = value if isinstance(value, list | tuple) else [value]
        return tuple(_convert_one(expected, one) for one in values)
    return _convert_one(expected, value)


def as_json(value: Any) -> Any:
    """A setting's value as the manifest records it."""
    if isinstance(value, list | tuple):
        return [as_json(one) for one in value]
    if isinstance(value, Mapping):
        return {str(key): as_json(one) for key, one in value.items()}
    if isinstance(value, float) and not math.isfinite(value):
        return str(value)
    if value is None or isinstance(value, bool | int | float):
        return value
    text = text_of(value) if isinstance(value, str | Path) else getattr(value, "__name__", type(value).__name__)
    return printable(text)


def _convert_one(expected: Setting, value: Any) -> Any:
    kind = expected.type
    if expected.kind == "code" and not isinstance(value, str | os.PathLike):
        return value
    if typing.get_origin(kind) is Literal:
        choices = {str(choice): choice for choice in typing.get_args(kind)}
        if str(value) not in choices:
            raise Refused(f'{expected.flag} cannot be "{value}"; {nearest(str(value), choices)}')
        return choices[str(value)]
    if kind is bool:
        if str(value).lower() not in _BOOLEANS:
            raise Refused(f"{expected.flag} must be true or false, not {value!r}.")
        return _BOOLEANS[str(value).lower()]
    if kind in (int, float):
        return _number(expected, value)
    if kind in (str, Path):
        if not isinstance(value, str | os.PathLike) or (kind is Path and not text_of(value)):
            raise Refused(f"{expected.flag} must be {'text' if kind is str else 'a path'}, not {value!r}.")
        if kind is Path and is_url(value):
            require_reachable(*split_url(value))
        if kind is str:
            return text_of(value)
        return path_of(value).expanduser().absolute()
    return value


def _number(expected: Setting, value: Any) -> int | float:
    accepted = numbers.Integral if expected.type is int else numbers.Real
    try:
        if isinstance(value, bool) or not isinstance(value, str | accepted):
            raise ValueError
        number: int | float = expected.type(value)
        if math.isnan(number):
            raise ValueError
    except (ValueError, OverflowError):
        wanted = "a whole number" if expected.type is int else "a number"
        raise Refused(f"{expected.flag} must be {wanted}, not {value!r}.") from None
    if expected.minimum is not None and number < expected.minimum:
        raise Refused(f"{expected.flag} must be at least {expected.minimum:g}, not {value}.")
    return number
