"""Run one task on a worker: compute or copy its items, and commit them as one part."""

import contextlib
import time
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from tensormill.core.changes.input_files import MISSING, content_of, stamp_of
from tensormill.core.contract.pipeline import Batch, Columns, Item, Pipeline, Result
from tensormill.core.contract.timing import take_seconds, timed
from tensormill.core.planning.listing import unpack
from tensormill.core.planning.plan import COPY, RESTAGE
from tensormill.core.worker import outcomes
from tensormill.core.worker.conform import SchemaMisfit
from tensormill.core.worker.ledger_buffer import LedgerBuffer
from tensormill.core.worker.messages import PART_BYTES, SETUP_SPAN, Receipt, Run, Task
from tensormill.core.worker.old_parts import OldPart
from tensormill.core.worker.pipeline_cache import has_ended, in_use, is_ready, ready_pipeline
from tensormill.core.worker.row_buffer import RowBuffer
from tensormill.dataset.digest import row_hashes
from tensormill.dataset.ledger import FAILED, SKIPPED, Header, Outcome, write_ledger
from tensormill.dataset.parts import part_name, write_part
from tensormill.dataset.rows import Rows
from tensormill.errors import Outage
from tensormill_cluster.execution.executor import Watch

_BATCH_S = 0.25
_SETUP_S = 600.0


def run_task(task: Task, watch: Watch, run: Run) -> Receipt:
    """Work through a task's items in order, write them as one part, and return a small receipt.

    The task may stop early: when its time budget or its part is full, or at an outage. The receipt says how far it
    got. Every item up to there has exactly one ledger entry, and an item that fails leaves no rows behind.

    A task may run twice, since Dask repeats the work of a lost worker. Each attempt writes a part under a name of its
    own, and only the part in the receipt that the driver gets joins the dataset.
    """
    take_seconds()
    runner, outage = _TaskRunner(run, task, watch), None
    try:
        with in_use(run):
            runner.work()
    except Outage as error:  # What is done so far is still worth committing.
        outage = error
    watch.rest()
    with timed("write"):
        receipt = runner.commit()
    receipt = replace(receipt, work_s=time.monotonic() - runner.started, seconds=take_seconds())
    return receipt if outage is None else replace(receipt, outage=str(outage), outage_is_lasting=outage.lasting)


class _TaskRunner:
    """An item's place is its index in the task, and its position is its index in the whole dataset."""

    def __init__(self, run: Run, task: Task, watch: Watch) -> None:
        self.run, self.task, self.watch = run, task, watch
        self.rows = RowBuffer(task.schema)
        self.ledger = LedgerBuffer(task, run.recipe)
        self.started = time.monotonic()
        self._item_s = task.item_s
        self._old: OldPart | None = None

    def work(self) -> None:
        while (place := self.ledger.done) < len(self.task.keys) and not (place and self._should_stop(place)):
            if self.task.actions[place] == COPY:
                self._copy(place)
            elif outcome := self.task.decided.get(self.task.start + place):
                self._record_decided(place, outcome)
            else:
                pipeline = self._pipeline()
                stop, began = self._batch_stop(place, pipeline), time.monotonic()
                self._process(pipeline, place, stop)
                self._item_s = (time.monotonic() - began) / (self.ledger.done - place)

    def commit(self) -> Receipt:
        if not self.ledger.done:
            return Receipt()
        schema, pieces = self.rows.finish()
        hashes = np.concatenate([np.empty(0, np.uint64), *(row_hashes(rows, schema or {}) for rows in pieces)])
        name = part_name(self.task.start, self.run.number)
        part = write_part(self.run.store, name, schema or {}, pieces, self.ledger.row_keys())
        failures = {self.task.start + p: one for p, one in self.ledger.outcomes.items() if one.outcome == FAILED}
        return Receipt(
            done=self.ledger.done,
            part=write_ledger(self.run.store, Header(part, schema), self.ledger.table(hashes)),
            schema=schema,
            built=self.ledger.built,
            skipped=len(self.ledger.outcomes) - len(failures),
            failures=failures,
            nbytes=self.rows.nbytes,
        )

    def _should_stop(self, place: int) -> bool:
        if self.rows.nbytes >= PART_BYTES or has_ended(self.run) or self._ends_in_streak(place):
            return True
        if self.task.schema is None and self.rows.nbytes:
            return "null" not in self.rows.signature or place >= 1000  # Every other task is waiting for the schema.
        return self.task.actions[place] != COPY and time.monotonic() - self.started > self.task.budget_s

    def _ends_in_streak(self, place: int) -> bool:
        """Whether the latest items have failed alike so often that the driver will stop the build."""
        limit, known = self.run.max_failures_in_a_row, self.ledger.outcomes
        if not limit or place - 1 not in known:
            return False
        recent = (known.get(earlier) for earlier in range(place - 1, place - 1 - limit, -1))
        return all(one and one.unexpected and one.kind == known[place - 1].kind for one in recent)

    def _pipeline(self) -> Pipeline:
        if not is_ready(self.run):
            self.watch.begin(*SETUP_SPAN, at_least_s=_SETUP_S)
            ready_pipeline(self.run)
            self.started = time.monotonic()
        return ready_pipeline(self.run)

    def _batch_stop(self, place: int, pipeline: Pipeline) -> int:
        """Where the batch that starts here ends. It should be brief, and a suspect is always a batch of its own."""
        task, most, step = self.task, pipeline.batch_size, pipeline.batch_step
        if most == 1 or task.start + place in task.suspects:
            return place + 1
        size = 1 if self._item_s is None else min(most, int(_BATCH_S / max(self._item_s, 1e-9)))
        size = max(step, size - size % step)
        stop = self._stretch_stop(place, min(len(task.keys), place + size))
        apart = (position - task.start for position in (*task.suspects, *task.decided))
        return min([stop, *(other for other in apart if other > place)])

    def _stretch_stop(self, place: int, limit: int) -> int:
        """Where the items from `place` on stop having one action, and neighbouring entries in one old part."""
        task, span = self.task, slice(place, limit)
        alike = (task.actions[span] == task.actions[place]) & (task.old_parts[span] == task.old_parts[place])
        if task.actions[place] in (COPY, RESTAGE):
            alike &= task.old_entries[span] == task.old_entries[place] + np.arange(limit - place)
        if task.actions[place] == RESTAGE:
            recipes = self._old_part(place).entries["recipe"][task.old_entries[place] :][: limit - place].to_numpy()
            alike[: len(recipes)] &= recipes == recipes[0]
        return limit if alike.all() else place + int(alike.argmin())

    def _old_part(self, place: int) -> OldPart:
        header = self.task.headers[int(self.task.old_parts[place])]
        if self._old is None or self._old.header is not header:
            self._old = OldPart(self.run.store, header)
        return self._old

    def _copy(self, place: int) -> None:
        self.watch.rest()
        with timed("copy"):
            old, first = self._old_part(place), int(self.task.old_entries[place])
            last = first + self._stretch_stop(place, len(self.task.keys)) - place
            if rows := old.rows(first, last):
                self.rows.add_stored(rows, old.header.schema or {}, ())
            self.ledger.add_copied(old.entries[first:last])

    def _items(self, start: int, stop: int) -> list[Item]:
        return list(map(unpack, self.task.keys[start:stop].to_pylist(), self.task.packed[start:stop].to_pylist()))

    def _hash_inputs(self, start: int, items: Sequence[Item]) -> None:
        """Stamp and hash the inputs before they are read, so that the next build sees a change made during this one."""
        for place, item in enumerate(items, start):
            if item.files:
                with timed("hash inputs"):
                    self.ledger.stamps[place] = stamp = stamp_of(item.files)
                    self.ledger.contents[place] = content_of(item.files)
                if stamp == MISSING != self.task.stamps[place]:
                    raise outcomes.gone(item)

    def _batch(self, start: int, stop: int) -> Batch:
        items, position = self._items(start, stop), self.task.start + start
        batch = Batch(items, self.run.stages, None, self.run.timeout_s)
        batch._on_begin = lambda first, last: self.watch.begin(position + first, position + last)
        batch._on_rest = self.watch.rest
        if self.run.earlier is not None:
            batch.kept = self.run.earlier.read(items[0].value[0], items[-1].value[1])
        if self.task.actions[start] == RESTAGE:
            old, first = self._old_part(start), int(self.task.old_entries[start])
            recipe = old.entries["recipe"][first].as_py()
            own = old.rows(first, first + len(items), self.run.fresh_fields[recipe])
            assert own is not None, "only built items are restaged"
            other = batch.kept or own
            batch.stale = self.run.stale[recipe]
            batch.kept = Rows(own.count, {**own.columns, **other.columns}, {**own.arrays, **other.arrays})
        return batch

    def _process(self, pipeline: Pipeline, start: int, stop: int) -> None:
        """Compute one batch. If it raises, its items are tried one at a time, so that only the bad ones fail."""
        batch = self._batch(start, stop)
        batch.begin()
        self._hash_inputs(start, batch.items)
        try:
            with timed("process"):
                results = pipeline.process_batch(batch)
                if isinstance(results, Columns):
                    return self._add_columns(start, batch, results)
                if len(results := list(results)) != len(batch):
                    raise RuntimeError(f"process_batch gave {len(results)} results for {len(batch)} items")
        except Outage:
            raise
        except BaseException as error:
            if len(batch) > 1:
                for place in range(start, stop):
                    self._process(pipeline, place, place + 1)
                return None
            results = [error]
        with timed("process"):
            return self._add_results(start, batch, results)

    def _add_results(self, start: int, batch: Batch, results: Sequence[Result]) -> None:
        for place, (item, result) in enumerate(zip(batch, results, strict=True), start):
            if len(batch) > 1 and not isinstance(result, dict):
                batch.begin(place - start)  # A generator does its work now.
            try:
                self.rows.add_rows(rows := outcomes.rows_of(result))
            except BaseException as error:
                outcomes.raise_if_outage(error, item, int(self.task.stamps[place]))
                self.ledger.add_outcome(outcomes.outcome_of(error))
            else:
                self.ledger.add_built([len(rows)])

    def _add_columns(self, start: int, batch: Batch, results: Columns) -> None:
        """Everything that can raise comes before the first addition, so a batch is added whole or not at all."""
        size = len(batch) if results.done is None else min(max(1, results.done), len(batch))
        accepted = size - len(results.rejected)
        given = np.ones(accepted, np.int64) if results.counts is None else np.array(list(results.counts), np.int64)
        if len(given) != accepted or not all(0 <= place < size for place in results.rejected):
            raise SchemaMisfit(f"Columns has {len(given)} counts and {len(results.rejected)} rejected for {size} items")
        for place, error in results.rejected.items():
            outcomes.raise_if_outage(error, batch.items[place], int(self.task.stamps[start + place]))
        rejected = {place: outcomes.outcome_of(error) for place, error in results.rejected.items()}
        counts = np.zeros(size, np.int64)
        counts[np.delete(np.arange(size), list(rejected))] = given
        self.rows.add_columns(results.values, counts)
        for place in np.flatnonzero(counts == 0).tolist():
            self.ledger.add_built(counts[self.ledger.done - start : place].tolist())
            self.ledger.add_outcome(rejected.get(place, Outcome(SKIPPED, reason="no rows")))
        self.ledger.add_built(counts[self.ledger.done - start :].tolist())

    def _record_decided(self, place: int, outcome: Outcome) -> None:
        """Record an outcome that the driver already decided: the item crashed its worker, or has no rows upstream."""
        (item,) = self._items(place, place + 1)
        self._hash_inputs(place, [item])
        if self.task.start + place in self.task.suspects:
            pipeline = self._pipeline()
            with contextlib.suppress(Exception):  # The failure stands without its note.
                outcome = replace(outcome, note=outcomes.note_text(pipeline.note_of(item)))
        self.ledger.add_outcome(outcome)
