"""Read a parameter file: a line for each column of the generated data."""

import difflib
import logging
import math
import os
import re
import unicodedata
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from tensormill import Refused
from tensormill.tables import Chunk, Dialect, Table, folded, limits, open_table
from tensormill.toolkit import name_problem, nearest

SAMPLE_COLUMN, DRAW_COLUMN = "sample_idx", "draw_idx"
ROLES = ("feature", "target", "ignore")
DISTRIBUTIONS = ("uniform", "log-uniform", "normal", "integer")

_REQUIRED, _OPTIONAL = ("name", "min", "max", "domain"), ("distribution", "steps")
_OF_NETWORK = re.compile(r"(role|weight)[\s_-]+(.+)", re.IGNORECASE)
_FILE_NAME = re.compile(r"(?!__)\w[\w .+-]{0,59}")
_EXACT_INTEGERS = 2**53


@dataclass(frozen=True)
class Parameter:
    """One column. `roles` and, where it is a target, `weights` are by network. A grid axis has `steps`."""

    name: str
    min: float
    max: float
    dataset: str
    distribution: str = "uniform"
    steps: int | None = None
    roles: dict[str, str] = field(default_factory=dict)
    weights: dict[str, float] = field(default_factory=dict)
    attributes: dict[str, str] = field(default_factory=dict)
    line: int = field(default=0, compare=False)


def read_parameters(
    path: str | os.PathLike[str],
    *,
    delimiter: str | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
) -> list[Parameter]:
    """The file's lines in order, or `Refused` with the first one that is wrong."""
    table = open_table(Path(path), Dialect(delimiter, decimal, encoding), expect=_REQUIRED)
    header, parameters = _Header(table), list[Parameter]()
    for chunk in table.chunks():
        for line, reason in chunk.bad:
            raise Refused(f"{table.name}, line {line}: {reason}. Give each line a cell for each header.")
        if len(parameters) + len(chunk) > limits.COLUMNS:
            raise Refused(f"{table.name}: more than the limit of {limits.COLUMNS:,} parameters.")
        parameters += _Lines(chunk, header)
    if not parameters:
        raise Refused(f"{table.name}: no lines below the header. Add one for each column of the data.")
    _refuse_clashes(table.name, parameters)
    return parameters


def by_dataset(parameters: Sequence[Parameter]) -> dict[str, list[Parameter]]:
    """Each dataset's columns, in file order."""
    datasets: dict[str, list[Parameter]] = {}
    for parameter in parameters:
        datasets.setdefault(parameter.dataset, []).append(parameter)
    return datasets


class _Header:
    """The table's own spelling of each header. `roles` and `weights` are by network."""

    def __init__(self, table: Table) -> None:
        for name, count in Counter(map(folded, table.content.names)).items():
            if name and count > 1:
                raise Refused(f'{table.name}: {count} headers are "{name}" or nearly so. Rename or remove one.')
        self.known = {name: table.require(name) for name in _REQUIRED}
        self.known |= {name: found for name in _OPTIONAL if (found := table.find(name))}
        matches = [match for column in table.columns if (match := _OF_NETWORK.fullmatch(column))]
        self.roles = {match[2]: match[0] for match in matches if match[1].lower() == "role"}
        self.weights = {network: found for network in self.roles if (found := table.find(f"weight_{network}"))}
        used = {*self.known.values(), *self.roles.values(), *self.weights.values()}
        self.others = [column for column in table.columns if column not in used]
        for column in self.others:
            if _OF_NETWORK.fullmatch(column) or difflib.get_close_matches(folded(column), _OPTIONAL, cutoff=0.7):
                logging.getLogger("tensormill").warning(
                    '%s: "%s" is kept as an attribute, and has no effect. The headers that have one are '
                    "distribution, steps, role_NET and, beside that, weight_NET.",
                    table.name,
                    column,
                )


class _Lines:
    """A chunk's rows as parameters."""

    def __init__(self, chunk: Chunk, header: _Header) -> None:
        self._chunk, self._header = chunk, header
        self._text = {name: chunk.text(name).fill_null("").to_pylist() for name in chunk.table.columns}
        numeric = [header.known[name] for name in ("min", "max", "steps") if name in header.known]
        self._numbers = {name: chunk.numbers(name) for name in (*numeric, *header.weights.values())}
        self._shaped = ~chunk.is_blank(header.known["distribution"]) if "distribution" in header.known else None

    def __iter__(self) -> Iterator[Parameter]:
        for row in range(len(self._chunk)):
            parameter = self._parameter(row)
            if problem := _name_problem(parameter) or _bounds_problem(parameter) or _steps_problem(parameter):
                raise Refused(f"{self._chunk.table.name}, line {parameter.line}: {problem}.")
            yield parameter

    def _parameter(self, row: int) -> Parameter:
        header, known = self._header, self._header.known
        roles = {network: self._choice(row, column, ROLES) for network, column in header.roles.items()}
        shaped = self._shaped is not None and self._shaped[row]
        return Parameter(
            name=self._name(row, known["name"]),
            min=self._number(row, known["min"]),
            max=self._number(row, known["max"]),
            dataset=self._name(row, known["domain"]),
            distribution=self._choice(row, known["distribution"], DISTRIBUTIONS) if shaped else "uniform",
            steps=self._steps(row),
            roles=roles,
            weights={network: self._weight(row, network) for network, role in roles.items() if role == "target"},
            attributes={column: self._text[column][row] for column in header.others},
            line=int(self._chunk.lines[row]),
        )

    def _name(self, row: int, column: str) -> str:
        """With its accents composed, as they are where a generator's source spells it."""
        return unicodedata.normalize("NFC", self._text[column][row].strip())

    def _choice(self, row: int, column: str, choices: Sequence[str]) -> str:
        cell = self._text[column][row]
        for choice in choices:
            if folded(choice) == folded(cell):
                return choice
        raise Refused(f'{self._chunk.place(row, column)}: "{cell:.60}" is unknown; {nearest(cell[:60], choices)}')

    def _number(self, row: int, column: str) -> float:
        if not math.isfinite(number := float(self._numbers[column].values[row])):
            raise self._refusal(row, column, "a finite number")
        return number

    def _weight(self, row: int, network: str) -> float:
        if (column := self._header.weights.get(network)) is None:
            return 1.0
        if (weight := self._number(row, column)) < 0:
            raise self._refusal(row, column, "a weight of 0 or more")
        return weight

    def _steps(self, row: int) -> int | None:
        column = self._header.known.get("steps")
        if column is None or self._numbers[column].blank[row]:
            return None
        if not ((steps := self._number(row, column)).is_integer() and 0 <= steps <= _EXACT_INTEGERS):
            raise self._refusal(row, column, "a count of steps")
        return int(steps) or None

    def _refusal(self, row: int, column: str, wanted: str) -> Refused:
        return Refused(f'{self._chunk.place(row, column)}: "{self._text[column][row]:.60}" is not {wanted}. Give one.')


def _name_problem(parameter: Parameter) -> str | None:
    if {parameter.name, parameter.dataset} & {SAMPLE_COLUMN, DRAW_COLUMN}:
        return f'"{SAMPLE_COLUMN}" and "{DRAW_COLUMN}" number the samples. Choose another name'
    if not _FILE_NAME.fullmatch(parameter.dataset) or parameter.dataset.endswith("_columns"):
        return (
            f'the domain "{parameter.dataset:.80}" cannot name a dataset\'s file. Use up to 60 letters, digits, '
            'spaces and _ . + -, not ending in "_columns"'
        )
    return name_problem(parameter.name[:201])


def _bounds_problem(parameter: Parameter) -> str | None:
    name, low, high = parameter.name, parameter.min, parameter.max
    if low > high:
        return f'"{name}" has min {low} above max {high}. Swap them'
    if not math.isfinite(high - low):
        return f'the bounds of "{name}" are too far apart for a float. Narrow them'
    if parameter.distribution == "log-uniform" and low <= 0:
        return f'"{name}" is log-uniform, so its min must be above 0, not {low}'
    exact = all(bound.is_integer() and abs(bound) < _EXACT_INTEGERS for bound in (low, high))
    if parameter.distribution == "integer" and not exact:
        return f'"{name}" is an integer, so its bounds must be whole numbers below 2^53, not {low} and {high}'
    return None


def _steps_problem(parameter: Parameter) -> str | None:
    name, steps, span = parameter.name, parameter.steps, parameter.max - parameter.min
    if steps is None:
        return None
    if parameter.distribution == "normal":
        return f'"{name}" has steps, so it is a grid axis and cannot be normal. Remove one of the two'
    if steps == 1 and span:
        return f'"{name}" has 1 step, which cannot include both ends. Give 2 or more, or none for a random input'
    if parameter.distribution == "integer" and steps > span + 1:
        return f'"{name}" has {steps} steps but only {span + 1:.0f} whole values. Give fewer steps'
    return None


def _refuse_clashes(file: str, parameters: Sequence[Parameter]) -> None:
    names: dict[str, Parameter] = {}
    datasets: dict[str, Parameter] = {}
    for parameter in parameters:
        place = f"{file}, line {parameter.line}"
        if (first := names.setdefault(parameter.name, parameter)) is not parameter:
            raise Refused(f'{place}: the name "{first.name}" is a duplicate of line {first.line}. Rename one.')
        if (first := datasets.setdefault(parameter.dataset.casefold(), parameter)).dataset != parameter.dataset:
            raise Refused(
                f'{place}: the domain "{parameter.dataset}" is "{first.dataset}" on line {first.line}. '
                "Spell it one way."
            )
