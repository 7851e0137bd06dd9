"""Run one task on a worker: compute or copy its items, and commit them as one part."""

import bisect
import contextlib
import time
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tensormill.core.changes import recipe_ids
from tensormill.core.changes.input_files import CHANGING, MISSING, content_of, stamp_of
from tensormill.core.contract.pipeline import Batch, Columns, Item, Pipeline, Result
from tensormill.core.contract.source import HIDDEN_FIELDS
from tensormill.core.contract.timing import take_seconds, timed
from tensormill.core.planning.item_source import unpack
from tensormill.core.planning.matching import COPY, RESTAGE
from tensormill.core.worker import outcomes
from tensormill.core.worker.batch_items import SourceItems
from tensormill.core.worker.conform import SchemaMisfit
from tensormill.core.worker.copying import Copier, built_signatures
from tensormill.core.worker.early_exports import prepare_files
from tensormill.core.worker.fetching import Fetcher, urls_of
from tensormill.core.worker.ledger_buffer import LedgerBuffer, signatures_in
from tensormill.core.worker.messages import EXPORT_SPAN, PART_BYTES, SETUP_S, SETUP_SPAN, Receipt, Run, Task
from tensormill.core.worker.pipeline_cache import file_tracker, has_ended, in_use, is_ready, ready_pipeline
from tensormill.core.worker.row_buffer import RowBuffer
from tensormill.dataset.digest import row_hashes
from tensormill.dataset.ledger import FAILED, SKIPPED, Header, Outcome, write_ledger
from tensormill.dataset.parts import part_name, write_part
from tensormill.dataset.rows import Rows, offsets_of
from tensormill.errors import Outage
from tensormill.export.per_item import Prepared
from tensormill.store.fence import unfenced
from tensormill_cluster.execution.executor import Watch

_BATCH_S = 0.25
_EXPORT_S = 3600.0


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
        with in_use(run), contextlib.closing(runner.fetcher):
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
        self.rows = RowBuffer(run.declared, task.signature, run.final, HIDDEN_FIELDS)
        self.ledger = LedgerBuffer(task, run.recipe)
        self.started = time.monotonic()
        self._copier, self._tracker = Copier(run, task), file_tracker(run)
        self._item_s = task.item_s
        self._listed_stamps = task.items["stamp"].to_numpy()
        self._block_starts = offsets_of([count for _, _, count in task.blocks]).tolist()
        self._apart = sorted(position - task.start for position in (*task.suspects, *task.decided))
        self._whole_items: list[Item] = []
        self.fetcher = Fetcher(self._items_to_fetch)

    def work(self) -> None:
        while (place := self.ledger.done) < len(self.task) and not (place and self._should_stop(place)):
            if self.task.actions[place] == COPY:
                if not self._copy(place):
                    return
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
        entries, recipes = self.ledger.table(hashes), self.run.recipes
        opened = recipe_ids.merged_files(recipes.opened.get(self.run.recipe, {}), self._tracker.shared)
        recipes = replace(recipes, opened=recipes.opened | {self.run.recipe: opened})
        recipes = recipe_ids.only(recipes, pc.unique(entries["recipe"]).to_pylist())
        header = Header(part, schema or None, recipes, None if self.run.declared else signatures_in(entries))
        header = replace(header, part=write_ledger(unfenced(self.run.store), header, entries))
        failures = {self.task.start + p: one for p, one in self.ledger.outcomes.items() if one.outcome == FAILED}
        return Receipt(
            done=self.ledger.done,
            header=header,
            built=self.ledger.built,
            skipped=len(self.ledger.outcomes) - len(failures),
            failures=failures,
            nbytes=self.rows.nbytes,
            prepared=self._export_early(pieces, entries),
        )

    def _export_early(self, pieces: Sequence[Rows], entries: pa.Table) -> dict[tuple[str, str], Prepared]:
        if self.run.early_exports is None or not self.ledger.built or not self.task.export_early:
            return {}
        with timed("export"):
            self.watch.begin(*EXPORT_SPAN, at_least_s=_EXPORT_S)
            keys, counts, digests = (entries[name].to_pylist() for name in ("key", "rows", "digest"))
            items = list(zip(keys, counts, digests, (self.task.actions != COPY).tolist(), strict=False))
            exports, info, scratch = self.run.early_exports.open()
            return prepare_files(exports, info, scratch, pieces, items)

    def _should_stop(self, place: int) -> bool:
        if self.rows.nbytes >= PART_BYTES or has_ended(self.run) or self._ends_in_streak(place):
            return True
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
            self.watch.begin(*SETUP_SPAN, at_least_s=SETUP_S)
            ready_pipeline(self.run)
            self.started = time.monotonic()
        return ready_pipeline(self.run)

    def _batch_stop(self, place: int, pipeline: Pipeline) -> int:
        """Where the batch that starts here ends. It is brief, lies in one block, and holds a suspect only alone."""
        task, most, step = self.task, self.run.batch_limit or pipeline.batch_size, pipeline.batch_step
        if most == 1 or task.start + place in task.suspects:
            return place + 1
        size = 1 if self._item_s is None else min(most, int(_BATCH_S / max(self._item_s, 1e-9)))
        stop = min(len(task), place + max(step, size - size % step))
        for edges in (self._apart, self._block_starts):
            stop = min([stop, *edges[(later := bisect.bisect(edges, place)) : later + 1]])
        span = slice(place, stop)
        alike = task.actions[span] == task.actions[place]
        if task.actions[place] == RESTAGE:  # The kept rows of a batch come from one part, and from one recipe.
            alike &= task.old_parts[span] == task.old_parts[place]
            recipes = self._copier.part_of(place).entries["recipe"].take(task.old_entries[span][alike]).to_numpy()
            alike[alike] = recipes == recipes[0]
        return stop if alike.all() else place + int(alike.argmin())

    def _copy(self, place: int) -> bool:
        """Copy some items, unless their types cannot share a part with the rows so far. Returns whether it did."""
        self.watch.rest()
        with timed("copy"):
            entries, rows, schema = self._copier.copy(place)
            try:
                for some in filter(None, [rows]):
                    self.rows.add_stored(some, schema, built_signatures(entries))
            except SchemaMisfit:
                if place:
                    return False
                # The driver settles the conflict of types when all parts are in.
                self.rows = RowBuffer(self.run.declared, hidden=HIDDEN_FIELDS)
                self.rows.add_stored(some, schema, built_signatures(entries))
            self.ledger.add_copied(entries)
        return True

    def _items(self, start: int, stop: int) -> Sequence[Item]:
        if self.run.source is not None:
            index = bisect.bisect(self._block_starts, start) - 1
            block, first, _ = self.task.blocks[index]
            listed = self.task.items[start:stop]
            return SourceItems(self.run.source, block, first + start - self._block_starts[index], listed)
        if stop > len(self._whole_items):  # Unpacking a few hundred at once spares Arrow's cost for each call.
            more = self.task.items[len(self._whole_items) : stop + 256]
            self._whole_items += map(unpack, more["key"].to_pylist(), more["packed"].to_pylist())
        return self._whole_items[start:stop]

    def _items_to_fetch(self, start: int, stop: int) -> Sequence[Item]:
        items, actions = self._items(start, stop), self.task.actions[start:stop].tolist()
        return [Item(item.key) if action == COPY else item for item, action in zip(items, actions, strict=True)]

    def _local_items(self, start: int, stop: int) -> contextlib.AbstractContextManager[Sequence[Item]]:
        """The wait for a bucket is no item's own time."""
        items = self._items(start, stop)
        if self.run.source is not None or not any(map(urls_of, items)):
            return contextlib.nullcontext(items)
        self.watch.rest()
        return self.fetcher.local(start, stop)

    def _hash_inputs(self, start: int, items: Sequence[Item]) -> list[Path]:
        """Stamp and hash the items' files before they are read, and return them all."""
        files: list[Path] = []
        for place, item in enumerate(items if self.run.source is None else (), start):
            if item.files:
                files += item.files
                with timed("hash inputs"):
                    self.ledger.stamps[place] = stamp = stamp_of(item.files)
                    self.ledger.contents[place] = content_of(item.files)
                if stamp == MISSING != self._listed_stamps[place]:
                    raise outcomes.gone(item)
        return files

    def _check_inputs(self, start: int, items: Sequence[Item], *, has_files: bool) -> None:
        """Record what else the items opened. One whose input changed while it was read is redone by the next build."""
        for place, item in enumerate(items if has_files else (), start):
            if item.files and stamp_of(item.files) != self.ledger.stamps[place]:
                self.ledger.stamps[place] = CHANGING
        missed_one = len(items) == 1 and getattr(self.ledger.outcomes.get(start), "kind", None) == "FileNotFoundError"
        for index, opened in self._tracker.assign(_if_read(items), missed_one=missed_one).items():
            self.ledger.note_opened(start + index, items[index].files, opened)

    def _batch(self, start: int, items: Sequence[Item]) -> Batch:
        stop, position = start + len(items), self.task.start + start
        batch = Batch(items, self.run.stages, None, self.run.timeout_s)
        batch._on_begin = lambda first, last: self.watch.begin(position + first, position + last)
        batch._on_rest = self.watch.rest
        if self.run.earlier is not None:
            batch.kept = self.run.earlier.read(items[0].value[0], items[-1].value[1])
        if self.task.actions[start] == RESTAGE:
            old, places = self._copier.part_of(start), self.task.old_entries[start:stop]
            recipe = old.entries["recipe"][places[0]].as_py()
            own = old.rows(places, self.run.fresh_fields[recipe])
            assert own is not None, "only built items are restaged"
            other = batch.kept or own
            batch.stale = self.run.stale[recipe]
            batch.kept = Rows(own.count, {**own.columns, **other.columns}, {**own.arrays, **other.arrays})
            for place, entry in enumerate(old.entries.select(["opened"]).take(places)["opened"].to_pylist(), start):
                if entry:  # The stages that are kept may have opened these, and will not now.
                    self._tracker.inherit(items[place - start], entry)
        return batch

    def _process(self, pipeline: Pipeline, start: int, stop: int) -> None:
        """Compute one batch. If it raises, its items are tried one at a time, so that only the bad ones fail."""
        with self._local_items(start, stop) as items:
            self._process_batch(pipeline, start, self._batch(start, items))

    def _process_batch(self, pipeline: Pipeline, start: int, batch: Batch) -> None:
        stop, tracker = start + len(batch), self._tracker
        batch.begin()
        files = self._hash_inputs(start, batch.items)
        try:
            with timed("process"), tracker.watching(files):
                self._add(start, batch, self._results(pipeline, batch))
        except _SplitBatch:
            tracker.assign(_if_read(batch.items))
            for place in range(start, stop):
                self._process(pipeline, place, place + 1)
        finally:
            if self.ledger.done > start:
                self._check_inputs(start, batch.items, has_files=bool(files))

    def _results(self, pipeline: Pipeline, batch: Batch) -> Sequence[Result] | Columns:
        try:
            results = pipeline.process_batch(batch)
            if not isinstance(results, Columns) and len(results := list(results)) != len(batch):
                raise RuntimeError(f"process_batch gave {len(results)} results for {len(batch)} items")
        except BaseException as error:
            return self._failed_whole(batch, error)
        return results

    def _failed_whole(self, batch: Batch, error: BaseException) -> list[Result]:
        if isinstance(error, Outage):
            raise error
        if len(batch) > 1:
            raise _SplitBatch from None
        return [error]

    def _add(self, start: int, batch: Batch, results: Sequence[Result] | Columns) -> None:
        if isinstance(results, Columns):
            try:
                return self._add_columns(start, batch, results)
            except Exception as error:
                results = self._failed_whole(batch, error)
        for place, result in enumerate(results, start):
            if len(batch) > 1 and not isinstance(result, dict):
                batch.begin(place - start)  # A generator does its work now.
            try:
                signature = self.rows.add_rows(rows := outcomes.rows_of(result))
            except BaseException as error:
                self._raise_if_outage(error, place)
                lost = error.signature if isinstance(error, SchemaMisfit) else None
                self.ledger.add_outcome(outcomes.outcome_of(error), lost)
            else:
                self.ledger.add_one(len(rows), signature)
        return None

    def _add_columns(self, start: int, batch: Batch, results: Columns) -> None:
        """Everything that can raise comes before the first addition, so a batch is added whole or not at all."""
        size = len(batch) if results.done is None else min(max(1, results.done), len(batch))
        accepted = size - len(results.rejected)
        given = np.ones(accepted, np.int64) if results.counts is None else np.array(list(results.counts), np.int64)
        if len(given) != accepted or not all(0 <= place < size for place in results.rejected):
            raise SchemaMisfit(f"Columns has {len(given)} counts and {len(results.rejected)} rejected for {size} items")
        for place, error in results.rejected.items():
            self._raise_if_outage(error, start + place)
        counts = np.zeros(size, np.int64)
        counts[np.delete(np.arange(size), list(results.rejected))] = given
        rest = dict.fromkeys(np.flatnonzero(counts == 0).tolist(), Outcome(SKIPPED, reason="no rows"))
        rest |= {place: outcomes.outcome_of(error) for place, error in results.rejected.items()}
        signatures, which = self.rows.add_columns(results.values, counts[counts > 0])
        self.ledger.add_batch(counts, signatures, which, rest)

    def _raise_if_outage(self, error: BaseException, place: int) -> None:
        whole = self.run.source is None
        item = self._items(place, place + 1)[0] if whole else Item(self.task.keys[place].as_py())
        outcomes.raise_if_outage(error, item, int(self._listed_stamps[place]))

    def _record_decided(self, place: int, outcome: Outcome) -> None:
        """Record an outcome that the driver already decided: the item crashed its worker, or cannot be read."""
        with self._local_items(place, place + 1) as items:
            self._hash_inputs(place, items)
            if self.task.start + place in self.task.suspects and self.run.source is None:
                pipeline = self._pipeline()
                with contextlib.suppress(Exception):  # The failure stands without its note.
                    outcome = replace(outcome, note=outcomes.note_text(pipeline.note_of(items[0])))
        self.ledger.add_outcome(outcome)


def _if_read(items: Sequence[Item]) -> Sequence[Item]:
    """The items, or none if their source could not read them."""
    return () if isinstance(items, SourceItems) and "values" not in vars(items) else items


class _SplitBatch(Exception):
    """A batch of several items raised, so each must be tried alone."""
