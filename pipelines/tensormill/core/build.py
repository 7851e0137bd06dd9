"""A build from start to end: lock, plan, fan out, commit, export."""

import contextlib
import time
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from tensormill.core.contract.cluster_config import check_run_options
from tensormill.core.contract.events import Finished, Listener, Notice, Stopped
from tensormill.core.contract.options import Options
from tensormill.core.contract.pipeline import Pipeline
from tensormill.core.driver import commit
from tensormill.core.driver.exports import choose_exports, run_exports
from tensormill.core.driver.loop import FailureStreak, Loop
from tensormill.core.driver.session import Executors, Session
from tensormill.core.driver.totals import Totals
from tensormill.core.planning import content_cache
from tensormill.core.planning.history import State
from tensormill.core.planning.plan import LOST, Plan
from tensormill.core.planning.renumbering import remarks_on_renumbering
from tensormill.core.planning.target import Target
from tensormill.dataset.manifest import FORMAT_VERSION, JOURNAL, MANIFEST, Journal, Manifest, dataset_store
from tensormill.dataset.status import EARLIER, Summary, summary_of
from tensormill.dataset.stored import StoredDataset
from tensormill.errors import Outage, Refused, Unfinished
from tensormill.export.ownership import refuse_foreign_files
from tensormill.store.contract import Store, write_json
from tensormill.store.lock import Lock, refuse_if_busy

_JOURNAL_EVERY_S = 1.0


def build(
    pipeline: Pipeline,
    out_dir: Path,
    options: Options,
    listeners: Sequence[Listener] = (),
    client: Any = None,
    executors: Executors | None = None,
) -> Summary:
    store = dataset_store(out_dir)
    target = checked_target(pipeline, store, options)
    exports = choose_exports(target.pipeline, store, options.export)
    first = target.chain()[0]
    keys = None if first.is_up_to_date(first.read_state()) else first.listing.keys
    if not options.overwrite:
        refuse_foreign_files(store, exports, keys)
    session = Session(Path(str(store), "scratch"), options, listeners, client, executors)
    with stop_reported(session), Lock(store) as lock, session:
        for step in target.chain():
            manifest = _build_dataset(step, session, lock)
        if target.earlier is None:
            store.delete(EARLIER)
        stored = StoredDataset(store, manifest)
        run_exports(stored, target.pipeline, exports, session, overwrite=options.overwrite)
        for remark in target.pipeline.remarks(stored) if manifest.items.built or not manifest.items.reused else ():
            session.emit(Notice(remark, warning=True))
    summary = summary_of(store, manifest)
    session.emit(Finished(summary))
    return summary


def checked_target(pipeline: Pipeline, store: Store, options: Options) -> Target:
    if options.overwrite and options.keep_built:
        raise Refused("--overwrite rebuilds what --keep-built would keep. Give one of them.")
    check_run_options(options)
    refuse_if_busy(store)
    return Target(pipeline, store, options)


@contextlib.contextmanager
def stop_reported(session: Session) -> Iterator[None]:
    """Tell the listeners why a command stopped, and give storage errors their cure."""
    try:
        try:
            yield
        except (OSError, Outage) as error:
            place = session.scratch.parent.parent
            raise Unfinished(f"{place}: {error}\nMend that and run the same command to resume.") from error
    except (Exception, KeyboardInterrupt) as error:
        session.emit(Stopped(str(error) or "interrupted"))
        raise


def _build_dataset(target: Target, session: Session, lock: Lock) -> Manifest:
    store, state = target.store, target.read_state()
    if state.manifest and target.is_up_to_date(state):
        counts = state.manifest.items
        counts = replace(counts, built=0, reused=counts.built + counts.reused)
        return _amend(target, state.manifest, replace(state.manifest, items=counts))
    plan = target.plan(state)
    totals = Totals(dict(plan.whole_parts), plan.settled, plan.schema)
    session.emit(Notice(describe_plan(target.name, plan)))
    for remark in remarks_on_renumbering(target.pipeline, plan):
        session.emit(Notice(remark, warning=True))
    journal = Journal(FORMAT_VERSION, target.name, plan.history.last_run + 1, plan.recipes, damaged=state.damaged)
    journal = replace(journal, pardoned=state.journal.pardoned if state.journal else ())
    if plan.has_work:
        _fan_out(target, plan, totals, journal, session, lock)
    content_cache.remember(store, *plan.rehashed)
    draft = _draft(target, state, plan, totals, journal.run)
    draft = commit.combine(store, draft, target.pipeline.combiners(), state, session)
    lock.confirm()
    old = state.manifest
    if old and not state.journal and (draft.parts, draft.combined) == (old.parts, old.combined):
        return _amend(target, old, replace(draft, run=old.run, finished_at=old.finished_at, versions=old.versions))
    commit.commit(store, draft)
    return draft


def _amend(target: Target, before: Manifest, after: Manifest) -> Manifest:
    """No row has changed. Write the manifest only if it has something new to say, such as a moved input."""
    after = replace(after, settings=target.settings("data", "code", "selection", "export"))
    if replace(after, items=before.items) != before:
        write_json(target.store, MANIFEST, after)
    commit.tidy(target.store, after)
    return after


def describe_plan(name: str, plan: Plan) -> str:
    reasons = ", ".join(f"{count:,} {reason}" for reason, count in plan.reasons.items())
    work = f"{plan.to_compute:,} to build ({reasons})" if reasons else "nothing to build"
    return f"{name}: {len(plan.listing):,} items, {work}" + (f", {plan.dropped:,} to drop" if plan.dropped else "")


def _fan_out(target: Target, plan: Plan, totals: Totals, journal: Journal, session: Session, lock: Lock) -> None:
    run = target.new_run(plan, target.store)
    written_at = 0.0

    def record(*, always: bool = False) -> None:
        nonlocal written_at
        if always or time.monotonic() - written_at > _JOURNAL_EVERY_S:
            lock.confirm()
            write_json(
                target.store,
                JOURNAL,
                replace(journal, items=totals.counts, rows=totals.rows, stage=target.name),
            )
            written_at = time.monotonic()

    def tick() -> None:
        with contextlib.suppress(OSError):  # the workers meet the same outage, and wait it out
            record()

    record(always=True)
    session.expect_inputs(target.some_inputs())
    try:
        Loop(session, target.name, run, plan, totals, target.options.outage_retries).run(tick)
    except FailureStreak as streak:
        journal = replace(journal, pardoned=(*journal.pardoned, (journal.run, streak.kind)))
        totals.counts = replace(totals.counts, failed=totals.counts.failed - totals.failed_kinds[streak.kind])
        raise
    finally:
        with contextlib.suppress(OSError):
            record(always=True)


def _draft(target: Target, state: State, plan: Plan, totals: Totals, run: int) -> Manifest:
    parts = [totals.parts[position] for position in sorted(totals.parts)]
    digest, items_digest, used = commit.digests_of(target.store, parts)
    kept = tuple(name for name in plan.recipes.kept if name in used)
    known = {name: plan.recipes.known[name] for name in (*kept, plan.recipes.current)}
    return Manifest(
        format_version=FORMAT_VERSION,
        pipeline=target.name,
        settings=target.settings("data", "code", "selection", "export"),
        info=commit.as_stored(target.pipeline.info()),
        schema=totals.schema or {},
        items=totals.counts,
        rows=totals.rows,
        digest=digest,
        items_digest=items_digest,
        mixed=bool(kept),
        recipes=replace(plan.recipes, known=known, kept=kept, retired=()),
        run=run,
        listing_stamp=None if totals.failed_kinds[LOST] else target.listing_stamp,
        finished_at=commit.now(),
        versions=commit.versions(),
        seconds=commit.add_seconds(state.manifest, totals.seconds),
        parts=parts,
    )
