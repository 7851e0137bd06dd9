"""Run a generator once on the whole dataset, as a combining stage."""

import traceback
from collections.abc import Iterator
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any
from uuid import uuid4

import numpy as np

from tensormill import Combiner, Outage, Unfinished
from tensormill.simulate.engines.contract import StartOptions
from tensormill.simulate.generators import Generator
from tensormill.simulate.parameters import SAMPLE_COLUMN
from tensormill.simulate.plan import Plan
from tensormill.simulate.points import Floats
from tensormill.simulate.results import rows_of, with_arrays
from tensormill.simulate.samples import Samples, Scope
from tensormill.simulate.stages import made_with, stage_name
from tensormill.toolkit import StoredDataset, Work, user_code

_PIECE_VALUES = 1 << 20


def combiner_of(generator: Generator, plan: Plan, options: StartOptions) -> Combiner:
    schema = plan.fields(parameter.name for parameter in plan.datasets[generator.dataset])
    run = partial(_run, generator, plan, options)
    return Combiner(stage_name(generator.dataset), schema, run, made_with(generator, plan))


def _run(
    generator: Generator, plan: Plan, options: StartOptions, stored: StoredDataset, work: Work
) -> Iterator[dict[str, Any]]:
    scope = Scope(generator, plan, None)
    (path,) = work.map("whole dataset", partial(_compute, generator, plan, options, work.scratch), [stored])
    if isinstance(path, str):
        raise Unfinished(f"{generator} failed. Mend it and run the same command to resume.\n{path}")
    with open(path, "rb") as file:
        while file.peek(1):
            rows = np.load(file)
            yield dict(zip(scope.names, rows.T, strict=True)) | {
                name: [np.load(file) for _ in rows] for name in scope.shapes
            }


def _compute(
    generator: Generator, plan: Plan, options: StartOptions, scratch: Path, stored: StoredDataset
) -> Path | str:
    """On a worker: a file of the rows, or the traceback.

    The file is a series of npy arrays: the numbers of some samples, then those samples' arrays by column, and so on.
    """
    runner = generator.engine.runner(options) if generator.engine else None
    scope = Scope(generator, plan, runner)
    samples = _all_samples(scope, stored)
    try:
        if runner:
            runner.begin(None, scope.engine_seed(0))
        with user_code():
            result = generator.function(samples)
        if scope.shapes:
            rows, arrays = with_arrays(result, scope.names, scope.shapes, len(stored))
        else:
            rows, arrays = rows_of(result, scope.names, len(stored)), {}
    except Outage as error:
        return str(error)
    except (Exception, SystemExit):
        return traceback.format_exc().rstrip()
    finally:
        if runner:
            runner.close()
    path = scratch / uuid4().hex
    step = max(1, _PIECE_VALUES * len(rows) // (1 + rows.size + sum(one.size for one in chain(*arrays.values()))))
    with open(path, "wb") as file:
        for start in range(0, len(rows), step):
            np.save(file, np.asarray(rows[start : start + step], np.float64))
            for array in chain(*(column[start : start + step] for column in arrays.values())):
                np.save(file, array)
    return path


def _all_samples(scope: Scope, stored: StoredDataset) -> Samples:
    values, numbers = np.empty((len(stored), len(scope.places))), np.empty(len(stored), np.int64)
    arrays: dict[str, list[Floats]] = {name: [] for name in scope.input_arrays}
    for start, stop in stored.ranges():
        rows = stored.read(start, stop, [SAMPLE_COLUMN, *scope.inputs])
        columns = rows.columns
        for name, found in arrays.items():
            found.extend(rows.arrays[name])
        numbers[start:stop] = columns[SAMPLE_COLUMN].to_numpy()
        for name, place in scope.places.items():
            values[start:stop, place] = columns[name].to_numpy()
    return Samples(scope, values, numbers, arrays)
