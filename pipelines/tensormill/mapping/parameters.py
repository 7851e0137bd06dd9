"""The keyword arguments of a user's function: read from --set or given from Python, and checked by its signature."""

import contextlib
import inspect
import json
import types
import typing
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any, Literal

from tensormill import Refused
from tensormill.toolkit import nearest, path_of

_TRUTHS = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}
_WANTED = {int: "a whole number", float: "a number", bool: "true or false"}


def is_made_once(function: Any) -> bool:
    """Whether this is a class whose instances are called. Any other class is called for each item, as a function is."""
    return isinstance(function, type) and any("__call__" in vars(base) for base in function.__mro__)


def read_parameters(function: Callable[..., Any], given: Iterable[Any], label: str) -> dict[str, Any]:
    """`given` holds NAME=VALUE texts and mappings, and a later value wins. `label` names the function in messages."""
    named, takes_any = _keywords(function)
    found: dict[str, Any] = {}
    for one in given:
        if isinstance(one, Mapping):
            found.update(one)
            continue
        name, equals, text = str(one).partition("=")
        if not equals or not name:
            raise Refused(f'--set "{one}": give NAME=VALUE.')
        name = name.replace("-", "_")
        found[name] = _read(name, text, _annotation(function, named.get(name)))
    for name in found:
        if name not in named and not takes_any:
            raise Refused(f'{label} has no parameter "{name}"; {nearest(str(name), named)}')
    for name, parameter in named.items():
        if parameter.default is parameter.empty and name not in found:
            raise Refused(f'{label} needs a value for its parameter "{name}". Give --set {name}=VALUE.')
    return found


def as_compared(parameters: Mapping[str, Any]) -> tuple[Any, ...] | None:
    """The parameters as a data setting: plain values as text, and others as they are, to be compared by content."""
    pairs = sorted(parameters.items())
    return tuple(f"{n}={value!r}" if _is_plain(value) else (n, _Value(value)) for n, value in pairs) or None


class _Value:
    """Hides a value from the rules for settings, by which a path must be a file, and a list equals a tuple."""

    def __init__(self, value: Any) -> None:
        self.value = value


def _is_plain(value: Any) -> bool:
    if type(value) in (list, tuple, dict):
        return len(value) <= 100 and all(map(_is_plain, value.items() if isinstance(value, dict) else value))
    return value is None or type(value) in (bool, int, float, str) or isinstance(value, Path)


def _keywords(function: Callable[..., Any]) -> tuple[dict[str, inspect.Parameter], bool]:
    """The parameters that can be set by name, and whether any other name is taken too."""
    try:
        parameters = list(inspect.signature(function).parameters.values())
    except (TypeError, ValueError):
        return {}, True
    if not is_made_once(function) and parameters and parameters[0].kind != inspect.Parameter.VAR_KEYWORD:
        del parameters[0]  # the item
    named = {one.name: one for one in parameters if one.kind in (one.POSITIONAL_OR_KEYWORD, one.KEYWORD_ONLY)}
    if hasattr(function, "__wrapped__"):  # A decorator may supply arguments, so none is known to be needed.
        named = {name: one.replace(default=None) for name, one in named.items()}
    return named, any(one.kind == one.VAR_KEYWORD for one in parameters)


def _annotation(function: Any, parameter: inspect.Parameter | None) -> Any:
    if parameter is None or not isinstance(parameter.annotation, str):
        return parameter and parameter.annotation
    holder = types.SimpleNamespace(__annotations__={"one": parameter.annotation})
    code = inspect.unwrap(function.__init__ if is_made_once(function) else getattr(function, "func", function))
    with contextlib.suppress(Exception):  # It may name something that is imported only for type checkers.
        return typing.get_type_hints(holder, getattr(code, "__globals__", {}))["one"]
    return None


def _read(name: str, text: str, annotation: Any) -> Any:
    is_union = typing.get_origin(annotation) in (typing.Union, types.UnionType)
    kinds = typing.get_args(annotation) if is_union else (annotation,)
    if type(None) in kinds and text in ("None", "null"):
        return None
    kinds = tuple(kind for kind in kinds if kind is not type(None))
    for kind in sorted(kinds, key=lambda kind: kind is str):
        with contextlib.suppress(ValueError, KeyError):
            return _read_as(kind, text)
    wanted = (_WANTED.get(kind) or " or ".join(map(repr, typing.get_args(kind))) for kind in kinds)
    raise Refused(f'--set {name}: the function takes {" or ".join(wanted)}, not "{text}".')


def _read_as(kind: Any, text: str) -> Any:
    if kind in (str, int, float):
        return kind(text)
    if kind is bool:
        return _TRUTHS[text.lower()]
    if kind is Path:
        return path_of(text).expanduser()
    if typing.get_origin(kind) is Literal:
        return {str(choice): choice for choice in typing.get_args(kind)}[text]
    try:
        value = {"True": True, "False": False, "None": None}[text] if text.istitle() else json.loads(text)
    except (ValueError, KeyError):
        return text
    return tuple(value) if isinstance(value, list) and tuple in (kind, typing.get_origin(kind)) else value
