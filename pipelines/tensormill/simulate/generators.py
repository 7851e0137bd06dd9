"""Declare the functions that compute datasets, and find them again."""

import inspect
import os
import typing
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from types import ModuleType
from typing import Any, Literal, TypeVar

import numpy as np

from tensormill import Refused
from tensormill.simulate.engines.contract import Engine
from tensormill.simulate.parameters import Parameter
from tensormill.toolkit import load_file, nearest

F = TypeVar("F", bound=Callable[..., Any])
Per = Literal["sample", "batch", "dataset"]
Shape = tuple[int | None, ...]

_MARK = "_tensormill_generator"


@dataclass(frozen=True)
class Generator:
    """`files` are those that its results depend on, beside its code and its engine's.

    `shapes` has those of its columns that hold an array for each sample.
    """

    function: Callable[..., Any]
    dataset: str
    depends: tuple[str, ...]
    per: Per = "sample"
    batch_size: int | None = None
    engine: Engine | None = None
    files: tuple[Path, ...] = ()
    shapes: Mapping[str, Shape] = field(default_factory=dict)

    def __str__(self) -> str:
        return f'the generator of "{self.dataset}"'


def generator(
    dataset: str,
    depends: str | Sequence[str] = (),
    *,
    per: Per = "sample",
    batch_size: int | None = None,
    engine: Engine | None = None,
    files: str | os.PathLike[str] | Sequence[str | os.PathLike[str]] = (),
    shapes: Mapping[str, Sequence[int | None]] | None = None,
) -> Callable[[F], F]:
    """Declare that a function computes a dataset from those that it `depends` on. It stays a plain function.

    It takes a `Sample` and returns one row; or, `per` batch or dataset, takes `Samples` and returns a row for each.
    Batches are kept brief, unless a `batch_size` asks for that many samples, as when each call has a fixed cost.
    A column in `shapes` holds an array of that shape for each sample, where None lets an axis vary.
    """
    if not isinstance(dataset, str):
        raise Refused('name the dataset that the generator makes, as in @generator("outputs", depends=["inputs"]).')
    if per not in typing.get_args(Per):
        raise Refused(f'per cannot be "{per}"; {nearest(str(per), typing.get_args(Per))}')
    if batch_size is not None and not (per == "batch" and isinstance(batch_size, int) and batch_size > 0):
        raise Refused(f'batch_size cannot be {batch_size!r} here. Give a whole number above 0, with per="batch".')
    if not isinstance(engine, Engine | None):
        raise Refused(f"engine cannot be {engine!r}. Give octave(...), matlab(...), program(...) or command(...).")
    needed = tuple(dict.fromkeys([depends] if isinstance(depends, str) else depends))
    paths = tuple(map(Path, [files] if isinstance(files, str | os.PathLike) else files))
    if not (isinstance(arrays := shapes or {}, Mapping) and all(map(_is_shape, arrays.values()))):
        raise Refused(f'shapes cannot be {shapes!r:.80}. Give sizes above 0, or None, as in {{"path": (None, 2)}}.')
    # A function's attributes may be hashed as its code, so one without arrays keeps the mark that it always had.
    more = [{name: tuple(shape) for name, shape in arrays.items()}] if arrays else []

    def declare(function: F) -> F:
        setattr(function, _MARK, (dataset, needed, per, batch_size, engine, paths, *more))
        return function

    return declare


def _is_shape(shape: Any) -> bool:
    sizes = shape if isinstance(shape, tuple | list) else ()
    return bool(sizes) and all(size is None or (isinstance(size, int | np.integer) and size > 0) for size in sizes)


def load_generators(sources: Sequence[Any], parameters: Sequence[Parameter]) -> list[Generator]:
    """Each source is "eye", a Python file, a module or a declared function."""
    functions = {id(one): one for source in sources for one in _functions_in(source, parameters)}
    return [_located(Generator(function, *getattr(function, _MARK))) for function in functions.values()]


def _functions_in(source: Any, parameters: Sequence[Parameter]) -> Iterator[Any]:
    if source == "eye":
        from tensormill.simulate.eye.example import aberration, check_columns

        check_columns(parameters)
        source = aberration
    holder = source
    if isinstance(source, str | os.PathLike):
        if not os.path.isfile(os.path.expanduser(source)):
            raise Refused(f'--generators {source}: no such file. Give a Python file, or "eye" for the example.')
        holder = load_file(Path(source))
    candidates = list(vars(holder).values()) if isinstance(holder, ModuleType) else [holder]
    declared = [one for one in candidates if isinstance(inspect.getattr_static(one, _MARK, None), tuple)]
    if not declared:
        raise Refused(
            f"--generators {getattr(source, '__name__', source)} declares no generator. "
            'Put @tensormill.simulate.generator("dataset", depends=[...]) above a function.'
        )
    yield from declared


def _located(declared: Generator) -> Generator:
    """With its paths taken from the folder of its source file, or in a notebook from the current one."""
    _refuse_signature(declared)
    code = getattr(inspect.unwrap(declared.function), "__code__", None)
    source = Path(code.co_filename if code else "").absolute()
    folder = source.parent if source.is_file() else Path.cwd()
    engine = declared.engine and declared.engine.located(folder)
    files = (*(folder / path.expanduser() for path in declared.files), *(engine.sources() if engine else ()))
    for path in files:
        if not path.is_file():
            raise Refused(f"{declared} needs {path}, which is not a file. Paths start from {folder}.")
    return replace(declared, engine=engine, files=files)


def _refuse_signature(declared: Generator) -> None:
    try:
        inspect.signature(declared.function, follow_wrapped=False).bind(None)
    except TypeError:
        argument = "sample" if declared.per == "sample" else "samples"
        raise Refused(f'{declared} must take one argument, and read its inputs from it: {argument}["name"].') from None
    except ValueError:
        pass  # compiled functions have no signature
