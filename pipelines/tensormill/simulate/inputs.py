"""Read the inputs of the samples from a table, one row each."""

import heapq
import logging
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np

from tensormill import Refused
from tensormill.simulate.parameters import Parameter
from tensormill.tables import Chunk, Dialect, Table, folded, open_table
from tensormill.toolkit import nearest

_log = logging.getLogger("tensormill")
_TOTALS = ("total", "totals", "grandtotal", "sum")


class InputTable:
    """`parameters` are those that the table has. It holds no open file, so it can go to the workers."""

    def __init__(self, path: Path, dialect: Dialect, datasets: Mapping[str, Sequence[Parameter]]) -> None:
        self._path, self._dialect = path, dialect
        self._warned_of: set[str] = set()
        wanted = [parameter for parameters in datasets.values() for parameter in parameters]
        self._expected = [parameter.name for parameter in wanted]
        table = self._open()
        alike = Counter(map(folded, self._expected))
        self._columns = {
            name: column
            for name in self._expected
            # Where "r" and "R" are both inputs, only the exact spelling tells them apart.
            if (column := table.find(name)) and (column == name or alike[folded(name)] == 1)
        }
        self.parameters = [parameter for parameter in wanted if parameter.name in self._columns]
        for dataset, parameters in datasets.items():
            self._account_for(table, dataset, parameters)

    def rows(self) -> Iterator[bytes | str]:
        """Each row's values as little-endian float64, or the reason why it has none."""
        for number, chunk in enumerate(self._open().chunks()):
            bad = ((line, f"{self._path.name}, line {line}: {reason}") for line, reason in chunk.bad)
            if number == 0:
                self._refuse_misread(chunk)
            good = zip(chunk.lines.tolist(), self._rows_of(chunk), strict=True)
            yield from (row for _, row in heapq.merge(good, bad, key=lambda pair: pair[0]))

    def _open(self) -> Table:
        return open_table(self._path, self._dialect, expect=self._expected)

    def _account_for(self, table: Table, dataset: str, parameters: Sequence[Parameter]) -> None:
        """A table may leave out grid axes, constants and whole datasets, which the design then gives."""
        absent = [parameter for parameter in parameters if parameter.name not in self._columns]
        random = [one for one in absent if one.steps is None and one.min < one.max]
        if not self.parameters or (random and len(absent) < len(parameters)):
            name, unused = (random or absent)[0].name, [c for c in table.columns if c not in self._columns.values()]
            raise Refused(f'{table.name}: no column "{name}", an input of "{dataset}"; {nearest(name, unused)}')
        if absent:
            names = ", ".join(parameter.name for parameter in absent)
            _log.warning('%s has no column for %s of "%s", so the design gives those.', table.name, names, dataset)

    def _refuse_misread(self, chunk: Chunk) -> None:
        """A few bad rows fail their samples. If most of the first ones are bad, the fault is the whole table's."""
        if len(chunk.bad) > len(chunk):
            line, reason = chunk.bad[0]
            raise Refused(f"{chunk.table.name}, line {line}: {reason}, like most lines. Check --delimiter.")
        for column in self._columns.values():
            if (cells := chunk.numbers(column)).mostly_unreadable:
                raise Refused(f"{chunk.complaint(column, cells, 'a number')}. Mend the column, or check --decimal.")
            if len(chunk) and cells.blank.all():
                raise Refused(f'{chunk.table.name}: the column "{column}" is empty. Fill it in.')

    def _rows_of(self, chunk: Chunk) -> list[bytes | str]:
        values = np.empty((len(chunk), len(self.parameters)), "<f8")
        problems: dict[int, str] = {}
        if len(chunk) and folded(chunk.text(chunk.table.columns[0])[-1].as_py() or "").rstrip(":") in _TOTALS:
            problems[len(chunk) - 1] = f"{self._path.name}, line {chunk.lines[-1]}: a row of totals is no sample"
        for place, parameter in enumerate(self.parameters):
            column = self._columns[parameter.name]
            values[:, place] = numbers = chunk.numbers(column).values
            finite, text = np.isfinite(numbers), chunk.text(column).fill_null("")
            for row in np.flatnonzero(~finite).tolist():
                where = f'{self._path.name}, line {chunk.lines[row]}, column "{column}"'
                problems.setdefault(row, f'{where}: "{text[row].as_py():.60}" is not a finite number')
            beyond = finite & ((numbers < parameter.min) | (numbers > parameter.max))
            if beyond.any() and parameter.min < parameter.max and column not in self._warned_of:
                self._warned_of.add(column)
                row, bounds = int(beyond.argmax()), f"{parameter.min} to {parameter.max}"
                _log.warning(
                    "%s: %s is outside %s, and is used all the same.", chunk.place(row, column), numbers[row], bounds
                )
        return [problems.get(row) or one.tobytes() for row, one in enumerate(values)]
