"""Check the generators against the parameter file, and put them in order."""

import graphlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from tensormill import Refused
from tensormill.simulate.generators import Generator
from tensormill.simulate.parameters import Parameter
from tensormill.toolkit import nearest

Datasets = Mapping[str, Sequence[Parameter]]


@dataclass(frozen=True)
class Round:
    """One pass over the samples with the generators of `each`, followed by those that see the `whole` dataset.

    The last round has none of those: it is where a sample fails if one of them gave it no finite row.
    """

    each: list[Generator] = field(default_factory=list)
    whole: list[Generator] = field(default_factory=list)


def rounds_of(generators: Sequence[Generator], datasets: Datasets, file: Path) -> list[Round]:
    """Each generator comes as early as it can, and after all that it depends on."""
    makers = _makers(generators, datasets, file)
    graph = {name: makers[name].depends if name in makers else () for name in datasets}
    try:
        order = [makers[name] for name in graphlib.TopologicalSorter(graph).static_order() if name in makers]
    except graphlib.CycleError as error:
        cycle = " -> ".join(reversed(error.args[1]))
        raise Refused(f"the generators depend on each other in a cycle: {cycle}. Remove one dependency.") from None
    rounds, ready_in = [Round()], dict.fromkeys(datasets, 0)
    for generator in order:
        number, whole = max((ready_in[name] for name in generator.depends), default=0), generator.per == "dataset"
        (rounds[number].whole if whole else rounds[number].each).append(generator)
        ready_in[generator.dataset] = number + whole
        if number + whole == len(rounds):
            rounds.append(Round())
    return rounds


def _makers(generators: Sequence[Generator], datasets: Datasets, file: Path) -> dict[str, Generator]:
    makers: dict[str, Generator] = {}
    for generator in generators:
        for name in (generator.dataset, *generator.depends):
            if name not in datasets:
                verb = "a generator makes" if name == generator.dataset else f"{generator} depends on"
                raise Refused(f'{verb} "{name}", which is no domain of {file}; {nearest(str(name), datasets)}')
        if makers.setdefault(generator.dataset, generator) is not generator:
            raise Refused(f'two generators make "{generator.dataset}". Remove one.')
        columns = [parameter.name for parameter in datasets[generator.dataset]]
        for name in generator.shapes:
            if name not in columns:
                raise Refused(
                    f'{generator} gives a shape for "{name}", which is no column of that domain in {file}; '
                    f"{nearest(str(name), columns)}"
                )
        for parameter in datasets[generator.dataset]:
            if parameter.steps:
                raise Refused(
                    f'{file}, line {parameter.line}: "{parameter.name}" has steps, but {generator} computes it. '
                    "Give the grid axis a domain of its own."
                )
    return makers
