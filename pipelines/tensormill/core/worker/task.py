"""One task, on a worker: process or copy a run of items, and commit them as one part."""

import contextlib
import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from tensormill.core.changes.input_files import MISSING, NO_FILES, content_of, stamp_of
from tensormill.core.contract.pipeline import Batch, Columns, Item, Pipeline
from tensormill.core.contract.timing import take_seconds, timed
from tensormill.core.planning.listing import Verdict, unpack
from tensormill.core.planning.plan import COPY, RESTAGE
from tensormill.core.worker import outcomes
from tensormill.core.worker.conform import SchemaMisfit
from tensormill.core.worker.messages import SETUP_SPAN, Failure, Job, Receipt, Task
from tensormill.core.worker.pipeline_cache import has_ended, in_use, is_ready, ready_pipeline
from tensormill.core.worker.row_buffer import Collector
from tensormill.dataset.digest import item_digests, row_hashes
from tensormill.dataset.ledger import (
    BUILT,
    FAILED,
    SKIPPED,
    Entry,
    Header,
    entries_of,
    read_ledger,
    write_ledger,
)
from tensormill.dataset.parts import Part, PartReader, part_name, write_part
from tensormill.dataset.rows import Rows, offsets_of
from tensormill.dataset.verify import file_problems
from tensormill.errors import ItemError, Outage, Unfinished
from tensormill_cluster.execution.executor import Watch

PART_BYTES = 96 << 20
_BATCH_S = 0.25
_SETUP_S = 600.0


@dataclass(frozen=True)
class _Source:
    """An older part that rows are taken from. `offsets` says where each entry's rows start."""

    index: int
    reader: PartReader
    entries: list[Entry]
    offsets: Any


def run_task(task: Task, watch: Watch, job: Job) -> Receipt:
    take_seconds()
    run = _Run(job, task, watch)
    outage, lasting = None, False
    try:
        with in_use(job):
            run.work()
    except Outage as error:  # what is done so far is still worth committing
        outage, lasting = str(error), error.lasting
    watch.rest()
    with timed("write"):
        part, schema = run.commit()
    return Receipt(
        len(run.entries), part, schema, run.built, run.skipped, run.failures,
        time.monotonic() - run.started, run.collector.nbytes, take_seconds(), outage, lasting,
    )  # fmt: skip


class _Run:
    """Entries are appended in item order, so their number is the place of the next item."""

    def __init__(self, job: Job, task: Task, watch: Watch) -> None:
        self.job, self.task, self.watch = job, task, watch
        self.collector = Collector(task.schema)
        self.entries: list[Entry] = []
        self.failures: list[Failure] = []
        self.built = self.skipped = 0
        self.started = time.monotonic()
        self._actions, self._versions = task.actions.tolist(), task.versions.tolist()
        self._item_s = task.item_s
        self._source: _Source | None = None
        self._inputs: dict[int, tuple[int, int]] = {}  # stamp and content, for the items being processed

    def work(self) -> None:
        while (place := len(self.entries)) < len(self._actions) and not (place and self._should_stop(place)):
            if self._actions[place] == COPY:
                self._copy(place)
            elif verdict := self.task.verdicts.get(self.task.start + place):
                self._record_verdict(place, verdict)
            else:
                pipeline = self._pipeline()
                stop, began = self._batch_stop(place, pipeline), time.monotonic()
                self._process(pipeline, place, stop)
                self._item_s = (time.monotonic() - began) / (len(self.entries) - place)

    def commit(self) -> tuple[Part | None, Any]:
        if not self.entries:
            return None, None
        schema, pieces = self.collector.finish()
        counts = np.array([entry.rows for entry in self.entries], np.int64)
        hashes = np.concatenate([np.empty(0, np.uint64), *(row_hashes(rows, schema or {}) for rows in pieces)])
        keys = pa.array(self.task.keys[: len(counts)], pa.string()).take(np.repeat(np.arange(len(counts)), counts))
        part = write_part(self.job.folder, part_name(self.task.start, self.job.run), schema or {}, pieces, keys)
        return write_ledger(self.job.folder, Header(part, schema), self.entries, item_digests(hashes, counts)), schema

    def _should_stop(self, place: int) -> bool:
        limit = self.job.max_failures_in_a_row
        if limit and len(self.failures) >= limit and self.failures[-limit].position == self.task.start + place - limit:
            recent = {(failure.kind, failure.unexpected) for failure in self.failures[-limit:]}
            if recent == {(self.failures[-1].kind, True)}:
                return True
        if self.collector.nbytes >= PART_BYTES or has_ended(self.job):
            return True
        if self.task.schema is None and self.collector.nbytes:
            return self.collector.settled  # every other task is waiting for the schema
        return self._actions[place] != COPY and time.monotonic() - self.started > self.task.budget_s

    def _pipeline(self) -> Pipeline:
        if not is_ready(self.job):
            self.watch.begin(*SETUP_SPAN, at_least_s=_SETUP_S)
            ready_pipeline(self.job)
            self.started = time.monotonic()
        return ready_pipeline(self.job)

    def _batch_stop(self, place: int, pipeline: Pipeline) -> int:
        """A batch is brief, has one source of kept rows, and holds a suspect only alone."""
        task, most, step = self.task, pipeline.batch_size, pipeline.batch_step
        if most == 1 or task.start + place in task.suspects:
            return place + 1
        size = 1 if self._item_s is None else min(most, int(_BATCH_S / max(self._item_s, 1e-9)))
        size = max(step, size - size % step)
        stop = self._run_stop(place, min(len(self._actions), place + size))
        apart = (p - task.start for p in (*task.suspects, *task.verdicts))
        return min([stop, *(other for other in apart if other > place)])

    def _run_stop(self, place: int, limit: int) -> int:
        """Where the items from `place` stop having one action, and neighbouring entries of one source."""
        task, span = self.task, slice(place, limit)
        alike = (task.actions[span] == task.actions[place]) & (task.source_parts[span] == task.source_parts[place])
        if self._actions[place] in (COPY, RESTAGE):
            alike &= task.source_entries[span] == task.source_entries[place] + np.arange(limit - place)
        if self._actions[place] == RESTAGE:
            entries = self._open_source(place).entries[task.source_entries[place] :][: limit - place]
            alike[: len(entries)] &= np.array([entry.recipe == entries[0].recipe for entry in entries])
        return limit if alike.all() else place + int(alike.argmin())

    def _open_source(self, place: int) -> _Source:
        index = int(self.task.source_parts[place])
        if self._source is None or self._source.index != index:
            header, folder = self.task.sources[index], self.job.folder
            for path, problem in file_problems(folder, header.part):
                raise Unfinished(f"{folder / path} {problem}. Run tensormill verify --repair, then build again.")
            entries = list(entries_of(read_ledger(folder, header.part.name).table))
            reader = PartReader(folder, header.schema or {}, header.part)
            self._source = _Source(index, reader, entries, offsets_of([entry.rows for entry in entries]))
        return self._source

    def _copy(self, place: int) -> None:
        self.watch.rest()
        with timed("copy"):
            source, first = self._open_source(place), int(self.task.source_entries[place])
            last = first + self._run_stop(place, len(self._actions)) - place
            if source.offsets[last] > source.offsets[first]:
                self.collector.add(source.reader.read(int(source.offsets[first]), int(source.offsets[last])))
            self.entries += source.entries[first:last]

    def _item(self, place: int) -> Item:
        return unpack(self.task.keys[place], self.task.packed[place])

    def _look_at(self, start: int, items: Sequence[Item]) -> None:
        """Stamp and hash the inputs before they are read, so that a change during the build is seen by the next."""
        self._inputs = {}
        for place, item in enumerate(items, start):
            if item.files:
                with timed("hash inputs"):
                    self._inputs[place] = stamp, _ = stamp_of(item.files), content_of(item.files)
                if stamp == MISSING != self.task.stamps[place]:
                    raise outcomes.gone(item)

    def _batch(self, start: int, stop: int) -> Batch:
        items, base = [self._item(place) for place in range(start, stop)], self.task.start + start
        batch = Batch(items, self.job.stages, None, self.job.timeout_s)
        batch._on_begin = lambda first, last: self.watch.begin(base + first, base + last)
        batch._on_rest = self.watch.rest
        if self.job.earlier is not None:
            batch.kept = self.job.earlier.read(items[0].value[0], items[-1].value[1])
        if self._actions[start] == RESTAGE:
            source, first = self._open_source(start), int(self.task.source_entries[start])
            recipe, rows = source.entries[first].recipe, source.offsets[[first, first + len(items)]].tolist()
            own = source.reader.read(rows[0], rows[1], self.job.fresh_fields[recipe])
            other = batch.kept or own
            batch.stale = self.job.stale[recipe]
            batch.kept = Rows(own.count, {**own.columns, **other.columns}, {**own.arrays, **other.arrays})
        return batch

    def _process(self, pipeline: Pipeline, start: int, stop: int) -> None:
        batch = self._batch(start, stop)
        batch.begin()
        self._look_at(start, batch.items)
        try:
            with timed("process"):
                results = pipeline.process_batch(batch)
                if isinstance(results, Columns):
                    return self._take_columns(start, batch, results)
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
            for place, (item, result) in enumerate(zip(batch, results, strict=True), start):
                if len(batch) > 1 and not isinstance(result, dict):
                    batch.begin(place - start)  # a generator does its work now
                try:
                    self.collector.add_rows(rows := outcomes.rows_of(result))
                except BaseException as error:
                    self._reject(place, item, error)
                else:
                    self._accept(place, len(rows))
        return None

    def _take_columns(self, start: int, batch: Batch, results: Columns) -> None:
        size = len(batch) if results.done is None else min(max(1, results.done), len(batch))
        kept = size - len(results.rejected)
        counts = [1] * kept if results.counts is None else [int(count) for count in results.counts]
        if len(counts) != kept or not all(0 <= place < size for place in results.rejected):
            raise SchemaMisfit(
                f"Columns has {len(counts)} counts and {len(results.rejected)} rejected for {size} items"
            )
        for place, error in results.rejected.items():
            outcomes.raise_if_outage(error, batch.items[place], int(self.task.stamps[start + place]))
        self.collector.add_columns(results.values, sum(counts))
        remaining = iter(counts)
        for place in range(size):
            if (rejection := results.rejected.get(place)) is not None:
                unexpected = not isinstance(rejection, ItemError)
                self._record(start + place, outcomes.verdict_of(rejection), unexpected=unexpected)
            elif count := next(remaining):
                self._accept(start + place, count)
            else:
                self._record(start + place, Verdict(SKIPPED, None, "no rows"), unexpected=False)

    def _record_verdict(self, place: int, verdict: Verdict) -> None:
        """Of an item that ended its worker, or that has no rows in an earlier dataset."""
        item, died = self._item(place), self.task.start + place in self.task.suspects
        self._look_at(place, [item])
        if died:
            pipeline = self._pipeline()
            with contextlib.suppress(Exception):  # the failure stands without it
                verdict = verdict._replace(note=outcomes.note_text(pipeline.note_of(item)))
        self._record(place, verdict, unexpected=died)

    def _accept(self, place: int, rows: int) -> None:
        self.entries.append(Entry(*self._made_from(place), BUILT, rows))
        self.built += 1

    def _reject(self, place: int, item: Item, error: BaseException) -> None:
        outcomes.raise_if_outage(error, item, int(self.task.stamps[place]))
        self._record(place, outcomes.verdict_of(error), unexpected=not isinstance(error, ItemError))

    def _record(self, place: int, verdict: Verdict, *, unexpected: bool) -> None:
        self.entries.append(Entry(*self._made_from(place), verdict.outcome, 0, *verdict[1:]))
        if verdict.outcome == FAILED:
            key, kind, reason = self.task.keys[place], verdict.kind or "", verdict.reason or ""
            self.failures.append(Failure(self.task.start + place, key, kind, reason, unexpected))
        else:
            self.skipped += 1

    def _made_from(self, place: int) -> tuple[str, int, int, int, str]:
        stamp, content = self._inputs.get(place, (NO_FILES, NO_FILES))
        return self.task.keys[place], self._versions[place], stamp, content, self.job.recipe
