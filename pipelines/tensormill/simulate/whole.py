"""Run a generator once on the whole dataset, as a combining stage."""

import traceback
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from uuid import uuid4

import numpy as np

from tensormill import Combiner, Field, Outage, Unfinished
from tensormill.simulate.engines.contract import StartOptions
from tensormill.simulate.generators import Generator
from tensormill.simulate.parameters import SAMPLE_COLUMN
from tensormill.simulate.plan import Plan
from tensormill.simulate.points import Floats
from tensormill.simulate.results import rows_of
from tensormill.simulate.samples import Samples, Scope
from tensormill.simulate.stages import made_with, stage_name
from tensormill.toolkit import StoredDataset, Work, user_code

_PIECE_VALUES = 1 << 20


def combiner_of(generator: Generator, plan: Plan, options: StartOptions) -> Combiner:
    schema = {parameter.name: Field("float64") for parameter in plan.datasets[generator.dataset]}
    run = partial(_run, generator, plan, options)
    return Combiner(stage_name(generator.dataset), schema, run, made_with(generator, plan))


def _run(
    generator: Generator, plan: Plan, options: StartOptions, stored: StoredDataset, work: Work
) -> Iterator[dict[str, Floats]]:
    names = [parameter.name for parameter in plan.datasets[generator.dataset]]
    (path,) = work.map("whole dataset", partial(_compute, generator, plan, options, work.scratch), [stored])
    if isinstance(path, str):
        raise Unfinished(f"{generator} failed. Mend it and run the same command to resume.\n{path}")
    with open(path, "rb") as file:
        while len(values := np.fromfile(file, np.float64, _PIECE_VALUES // len(names) * len(names))):
            yield dict(zip(names, values.reshape(-1, len(names)).T, strict=True))


def _compute(
    generator: Generator, plan: Plan, options: StartOptions, scratch: Path, stored: StoredDataset
) -> Path | str:
    """On a worker: a file of the rows, or the traceback."""
    runner = generator.engine.runner(options) if generator.engine else None
    scope = Scope(generator, plan.datasets, plan.seed, runner)
    samples = _all_samples(scope, stored)
    try:
        if runner:
            runner.begin(None, scope.engine_seed(0))
        with user_code():
            rows = rows_of(generator.function(samples), scope.names, len(stored))
    except Outage as error:
        return str(error)
    except (Exception, SystemExit):
        return traceback.format_exc().rstrip()
    finally:
        if runner:
            runner.close()
    path = scratch / uuid4().hex
    np.asarray(rows, np.float64).tofile(path)
    return path


def _all_samples(scope: Scope, stored: StoredDataset) -> Samples:
    values, numbers = np.empty((len(stored), len(scope.places))), np.empty(len(stored), np.int64)
    for start, stop in stored.ranges():
        columns = stored.read(start, stop, [SAMPLE_COLUMN, *scope.places]).columns
        numbers[start:stop] = columns[SAMPLE_COLUMN].to_numpy()
        for name, place in scope.places.items():
            values[start:stop, place] = columns[name].to_numpy()
    return Samples(scope, values, numbers)
