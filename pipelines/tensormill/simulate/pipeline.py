"""Parameter sweeps through generators and engines."""

import copy
import math
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from tensormill import Batch, Columns, Combiner, Field, Item, ItemError, Pipeline, Stage, timed
from tensormill.simulate.drawing import DRAWING
from tensormill.simulate.engines.contract import Runner, StartOptions
from tensormill.simulate.parameters import DRAW_COLUMN, SAMPLE_COLUMN
from tensormill.simulate.plan import Plan, make_plan
from tensormill.simulate.results import as_objects
from tensormill.simulate.running import BatchRun
from tensormill.simulate.samples import Scope
from tensormill.simulate.settings import SimulateSettings
from tensormill.simulate.stages import DESIGN, stage_name, stages_up_to

if TYPE_CHECKING:
    from tensormill import Export
    from tensormill.simulate.reading import Sweep
    from tensormill.toolkit import StoredDataset

_BATCH_SAMPLES, _BATCH_VALUES = 8192, 1 << 20
_USUAL_AXIS = 1000  # Batches are sized as if an axis that varies had this length.


class Simulate(Pipeline):
    """Parameter sweeps through generators and engines.

    An item is a sample, and its key is its number. An instance builds one round; `earlier` gives the one before.
    """

    name = "simulate"
    drawing = DRAWING
    Settings = SimulateSettings
    settings: SimulateSettings
    _plan: Plan
    _round: int | None = None

    def check(self) -> None:
        if self._round is None:
            self._plan = make_plan(self.settings)
            self._round = len(self._plan.rounds) - 1
        self._number, self._this = self._round, self._plan.rounds[self._round]
        self.batch_step = max((one.batch_size or 1 for one in self._this.each), default=1)
        values = len(self._plan.parameters)
        values += sum(math.prod(size or _USUAL_AXIS for size in shape) for shape in self._plan.shapes.values())
        self.batch_size = max(self.batch_step, min(_BATCH_SAMPLES, _BATCH_VALUES // values))
        self.most_workers = self.settings.max_engines if any(one.engine for one in self._this.each) else None

    def items(self) -> Iterator[Item]:
        return (Item(str(number), row) for number, row in enumerate(self._plan.table_rows()))

    def listed_from(self) -> Sequence[Path]:
        return [path for path in (self.settings.parameters, self.settings.inputs) if path]

    def schema(self) -> dict[str, Field]:
        numbers = [SAMPLE_COLUMN, DRAW_COLUMN] if self._plan.has_groups else [SAMPLE_COLUMN]
        return dict.fromkeys(numbers, Field("int64")) | self._plan.fields(self._column_names())

    def info(self) -> dict[str, Any]:
        plan = self._plan
        return {
            "datasets": {name: [one.name for one in columns] for name, columns in plan.datasets.items()},
            "inputs": list(dict.fromkeys(one.dataset for one in plan.inputs)),
            "parameters": [{k: v for k, v in asdict(one).items() if k != "line"} for one in plan.parameters],
            "group": DRAW_COLUMN if plan.has_groups else None,
        }

    def stages(self) -> list[Stage]:
        return stages_up_to(self._number, self._plan, self.settings.design, self.version)

    def combiners(self) -> list[Combiner]:
        from tensormill.simulate.whole import combiner_of

        return [combiner_of(generator, self._plan, self._start_options()) for generator in self._this.whole]

    def earlier(self) -> "Simulate | None":
        if not self._number:
            return None
        earlier = copy.copy(self)
        earlier._round = self._number - 1
        return earlier

    def setup(self) -> None:
        """Generators share an engine where they can. It starts when a sample first needs it."""
        self._runners: dict[Hashable, Runner] = {}
        self._scopes = []
        for generator in self._this.each:
            runner = None
            if engine := generator.engine:
                runner = self._runners.setdefault(engine.process_key, engine.runner(self._start_options()))
            self._scopes.append(Scope(generator, self._plan, runner))

    def process_batch(self, batch: Batch) -> Columns:
        with timed("inputs"):
            run = self._started(batch) if DESIGN in batch.stale and not self._number else self._resumed(batch)
        for scope in self._scopes:
            stage = stage_name(scope.generator.dataset)
            if stage in batch.stale:
                with timed(stage):
                    run.compute(scope)
            else:
                run.values |= _kept(batch, [*scope.names, *scope.shapes])
        live = run.live
        numbers = {SAMPLE_COLUMN: run.numbers[live]}
        if self._plan.has_groups:
            numbers[DRAW_COLUMN] = run.numbers[live] // self._plan.design.grid_size
        rejected = {place: error for place, error in run.rejected.items() if place < run.done}
        values = {name: list(one[live]) if one.dtype == object else one[live] for name, one in run.values.items()}
        return Columns(numbers | values, rejected, done=run.done)

    def note_of(self, item: Item) -> Mapping[str, Any] | None:
        if self._number and self._plan.table:
            return None  # the item then names rows of the round before, not of the table
        return {"inputs": {name: column.item() for name, column in self._started(Batch([item])).values.items()}}

    def teardown(self) -> None:
        for runner in self._runners.values():
            runner.close()

    def exports(self) -> "dict[str, Export]":
        from tensormill.simulate.exports import exports_of

        return exports_of([] if self._round is None else list(self._plan.datasets))

    def usual_exports(self) -> Sequence[str]:
        return ("parquet",)

    @classmethod
    def open(cls, stored: "StoredDataset", **options: Any) -> "Sweep":
        from tensormill.simulate.reading import Sweep

        return Sweep(stored, **options)

    def _started(self, batch: Batch) -> BatchRun:
        """With the inputs, from the design and from the table."""
        run, design, read = BatchRun(batch), self._plan.design, self._plan.read
        run.values |= zip((one.name for one in design.parameters), design.values(run.numbers), strict=True)
        if read:
            rows = np.full((len(batch), len(read)), np.nan)
            for place, item in enumerate(batch):
                if isinstance(item.value, str):
                    run.rejected[place] = ItemError(item.value)
                else:
                    rows[place] = np.frombuffer(item.value, "<f8")
            run.values |= zip((one.name for one in read), rows.T, strict=True)
        return run

    def _resumed(self, batch: Batch) -> BatchRun:
        """With the stored inputs, or all that the round before made. Its whole-dataset results are checked here."""
        run, datasets, before = BatchRun(batch), self._plan.datasets, self._number - 1
        if not self._number:
            run.values |= _kept(batch, [one.name for one in self._plan.inputs])
            return run
        run.values |= _kept(batch, [one.name for name in self._plan.datasets_after(before) for one in datasets[name]])
        for generator in self._plan.rounds[before].whole:
            run.admit(generator.dataset, _kept(batch, [one.name for one in datasets[generator.dataset]]))
        return run

    def _column_names(self) -> list[str]:
        made = set(self._plan.datasets_after(self._number))
        return [parameter.name for parameter in self._plan.parameters if parameter.dataset in made]

    def _start_options(self) -> StartOptions:
        settings = self.settings
        return StartOptions(settings.engine_start_timeout, settings.engine_priority, settings.matlab_options)


def _kept(batch: Batch, names: Sequence[str]) -> dict[str, Any]:
    assert batch.kept is not None
    columns, arrays = batch.kept.columns, batch.kept.arrays
    return {name: as_objects(arrays[name]) if name in arrays else columns[name].to_numpy() for name in names}
