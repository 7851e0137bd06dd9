"""What Octave and MATLAB share: the model's files, and the forms of arguments and results."""

import re
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from tensormill.simulate.engines.contract import Engine
from tensormill.simulate.points import Floats

_CODE = re.compile(r"\.(m|p|mlx|oct|mex\w*)")
_WORD = re.compile(r"[A-Za-z]\w*")


@dataclass(frozen=True)
class MEngine(Engine):
    """Each of `paths` is a folder of the model's code, or a file of it, whose folder then goes on the search path."""

    paths: tuple[Path, ...]

    @property
    def process_key(self) -> Hashable:
        return type(self), self.folders

    @property
    def folders(self) -> tuple[Path, ...]:
        return tuple(dict.fromkeys(path.parent if _CODE.fullmatch(path.suffix) else path for path in self.paths))

    def located(self, folder: Path) -> Self:
        return replace(self, paths=tuple(folder / path.expanduser() for path in self.paths))

    def sources(self) -> Sequence[Path]:
        """All code in the folders; and each file, with the code that it names, and so on."""
        found = {path for given in self.paths for path in (_code_in(given) if given.is_dir() else [given])}
        others = {path for folder in self.folders if folder.is_dir() for path in _code_in(folder)} - found
        waiting = [path for path in found if path.is_file()]
        while waiting:
            words = set(_WORD.findall(waiting.pop().read_text("latin-1")))
            # A class's methods may be called without their names appearing anywhere.
            named = {path for path in others if path.stem in words or path.parent.name.removeprefix("@") in words}
            found, others, waiting = found | named, others - named, [*waiting, *named]
        return sorted(found)

    def made_with(self) -> str:
        return type(self).__name__


def matrix_of(argument: Any) -> Floats:
    """Doubles with at least two axes. A vector becomes a row."""
    values = np.asarray(argument)
    if values.dtype.kind not in "fiub":
        raise TypeError(f"an engine takes real numbers, arrays, text and dicts of numbers, not {argument!r:.60}")
    return np.atleast_2d(values.astype(np.float64, copy=False))


def result_of(matrix: NDArray[Any]) -> Any:
    """A 1 x 1 matrix becomes a number, and a row or a column a vector."""
    if matrix.size == 1:
        return matrix.item()
    return matrix.reshape(-1) if matrix.ndim == 2 and 1 in matrix.shape else matrix


def results_of(results: Sequence[Any]) -> Any:
    """As Python returns them: nothing, one value or a tuple."""
    return tuple(results) if len(results) > 1 else next(iter(results), None)


def _code_in(folder: Path) -> Iterator[Path]:
    for path in folder.iterdir():
        if path.is_dir():
            if path.name == "private" or path.name.startswith(("+", "@")):
                yield from _code_in(path)
        elif _CODE.fullmatch(path.suffix) and not path.name.startswith("."):
            yield path
