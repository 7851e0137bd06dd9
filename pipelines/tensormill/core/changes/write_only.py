"""Find the counters and logs that code adds to and never reads. They change as it runs, but not what it returns."""

import ast
import contextlib
import inspect
import textwrap
from collections.abc import Iterable, Iterator
from types import FunctionType

_ADDERS = ("append", "add", "extend", "update")


def write_only_names(function: object) -> set[str]:
    """Of a function's globals, enclosing variables and parameters."""
    return _write_only([function])


def write_only_attributes(cls: type) -> set[str]:
    """Of an instance. If a method hands `self` on, anything may be read."""
    members = (member for base in cls.__mro__ for member in vars(base).values())
    methods = [getattr(member, "fget", getattr(member, "func", member)) for member in members]
    return {name.removeprefix("self.") for name in _write_only(methods) if name.startswith("self.")}


def _write_only(functions: Iterable[object]) -> set[str]:
    added: set[str] = set()
    read: set[str] = set()
    for function in functions:
        if isinstance(function, FunctionType) and function.__name__ != "<lambda>":
            with contextlib.suppress(OSError, SyntaxError):
                tree = ast.parse(textwrap.dedent(inspect.getsource(function.__code__)))
                added.update(filter(None, map(_added_to, ast.walk(tree))))
                read.update(_reads(tree))
    return set() if "self" in read else added - read


def _added_to(node: ast.AST) -> str | None:
    """The x of a statement such as `x += 1`, `x[key] = 1` or `x.append(1)`."""
    match node:
        case ast.AugAssign(target=target) | ast.Assign(targets=[ast.Subscript() as target]):
            return _root(target)
        case ast.Expr(value=ast.Call(func=ast.Attribute(value=target, attr=method))) if method in _ADDERS:
            return _root(target)
    return None


def _root(node: ast.AST) -> str | None:
    match node:
        case ast.Attribute(value=ast.Name(id="self"), attr=name):
            return f"self.{name}"
        case ast.Attribute(value=inner) | ast.Subscript(value=inner):
            return _root(inner)
        case ast.Name(id=name):
            return name
    return None


def _reads(node: ast.AST) -> Iterator[str]:
    match node:
        case ast.Name(ctx=context) | ast.Attribute(value=ast.Name(id="self"), ctx=context):
            yield from [_root(node) or ""] if isinstance(context, ast.Load) else []
        case _:
            own = _added_to(node)
            yield from (name for child in ast.iter_child_nodes(node) for name in _reads(child) if name != own)
