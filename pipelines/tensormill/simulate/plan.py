"""A sweep as its settings describe it, checked before any work."""

import logging
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice, repeat

from tensormill import Field, Refused
from tensormill.simulate.design import Design, grid_size_of
from tensormill.simulate.generators import Shape, load_generators
from tensormill.simulate.graph import Datasets, Round, rounds_of
from tensormill.simulate.inputs import InputTable
from tensormill.simulate.parameters import Parameter, by_dataset, read_parameters
from tensormill.simulate.settings import SimulateSettings

_MOST_SAMPLES = 10**8


@dataclass(frozen=True)
class Plan:
    """`num_samples` is None where the table's length settles it."""

    parameters: list[Parameter]
    datasets: Datasets
    rounds: list[Round]
    design: Design
    table: InputTable | None
    seed: int
    num_samples: int | None

    @property
    def read(self) -> list[Parameter]:
        """The inputs that come from the table."""
        return self.table.parameters if self.table else []

    @property
    def inputs(self) -> list[Parameter]:
        """The columns that no generator makes, in file order."""
        names = {parameter.name for parameter in (*self.design.parameters, *self.read)}
        return [parameter for parameter in self.parameters if parameter.name in names]

    @property
    def shapes(self) -> dict[str, Shape]:
        """The columns that hold arrays."""
        generators = (one for passed in self.rounds for one in (*passed.each, *passed.whole))
        return {name: shape for generator in generators for name, shape in generator.shapes.items()}

    def fields(self, names: Iterable[str]) -> dict[str, Field]:
        shapes = self.shapes
        return {name: Field("float64", shapes.get(name, ())) for name in names}

    @property
    def has_groups(self) -> bool:
        """Whether neighbouring samples share a draw, so that a split must keep them together."""
        return self.design.grid_size > 1 and bool(self.design.random or self.read)

    def datasets_after(self, round_number: int) -> list[str]:
        """Those that a sample has when it has been through this round."""
        later = [one for after in self.rounds[round_number + 1 :] for one in (*after.each, *after.whole)]
        missing = {one.dataset for one in (*self.rounds[round_number].whole, *later)}
        return [name for name in self.datasets if name not in missing]

    def table_rows(self) -> Iterator[bytes | str | None]:
        """For each sample, its row of the table, or None if there is no table."""
        if self.table is None:
            return repeat(None, self.num_samples or 0)
        crossed = chain.from_iterable(repeat(row, self.design.grid_size) for row in self.table.rows())
        return islice(crossed, self.num_samples)


def make_plan(settings: SimulateSettings) -> Plan:
    parameters = read_parameters(
        settings.parameters, delimiter=settings.delimiter, decimal=settings.decimal, encoding=settings.encoding
    )
    datasets = by_dataset(parameters)
    generators = load_generators(settings.generators, parameters)
    rounds = rounds_of(generators, datasets, settings.parameters)
    computed = {generator.dataset for generator in generators}
    inputs = {name: columns for name, columns in datasets.items() if name not in computed}
    if settings.inputs and not inputs:
        raise Refused("every dataset has a generator, so there is nothing to read from --inputs. Leave it out.")
    table = InputTable(settings.inputs, settings.dialect, inputs) if settings.inputs else None
    read = {parameter.name for parameter in table.parameters} if table else set()
    sampled = [one for one in parameters if one.dataset in inputs and one.name not in read]
    _refuse_unmade(inputs, read, settings)
    count = _count(settings, sampled, table)
    design = Design(sampled, settings.design, settings.seed, count or 0)
    return Plan(parameters, datasets, rounds, design, table, settings.seed, count)


def _refuse_unmade(inputs: Datasets, read: set[str], settings: SimulateSettings) -> None:
    """The placeholder bounds of an output must not pass as a constant input."""
    for name, columns in inputs.items():
        unread = [one for one in columns if one.name not in read]
        if unread and all(one.min == one.max == 0 for one in columns):
            raise Refused(
                f'{settings.parameters}, line {unread[0].line}: the dataset "{name}" has no bounds to sample, and '
                f'no generator makes it. Add one to --generators, or give "{unread[0].name}" bounds.'
            )


def _count(settings: SimulateSettings, sampled: Sequence[Parameter], table: InputTable | None) -> int | None:
    grid, count = grid_size_of(sampled), settings.num_samples
    if max(grid, count or 0) > _MOST_SAMPLES:
        raise Refused(f"--num-samples and the grid's size are each limited to {_MOST_SAMPLES:,}. Give fewer.")
    random = any(one.steps is None and one.min < one.max for one in sampled)
    if table and (count or (random and settings.design == "lhs")):
        held = grid * sum(1 for _ in table.rows())
        if count and count > held:
            raise Refused(f"--num-samples is {count:,}, but {settings.inputs} gives {held:,}. Leave the flag out.")
        count = count or held
    if count is None and table is None:
        if random or grid == 1:
            raise Refused("--num-samples is required, unless the samples come from --inputs or from a pure grid.")
        return grid
    if count and count % grid:
        logging.getLogger("tensormill").warning(
            "--num-samples counts rows, and the grid has %d points, so its last pass is cut short. %d would end it.",
            grid,
            count - count % grid + grid,
        )
    return count
