"""A build from start to end: lock, plan, fan out, commit, export."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from tensormill.core.contract.events import Finished, Listener, Notice
from tensormill.core.contract.options import Options
from tensormill.core.contract.pipeline import Pipeline
from tensormill.core.driver import commit
from tensormill.core.driver.exports import choose_exports, run_exports, with_remembered_settings
from tensormill.core.driver.fan_out import FanOut
from tensormill.core.driver.locked import locked_session
from tensormill.core.driver.session import Executors, Session
from tensormill.core.driver.totals import Totals
from tensormill.core.planning import guards
from tensormill.core.planning.history import read_state
from tensormill.core.planning.plan import Plan
from tensormill.core.planning.renumbering import remarks_on_renumbering
from tensormill.core.planning.target import Target
from tensormill.dataset.manifest import Manifest, dataset_store
from tensormill.dataset.status import EARLIER, Summary, summary_of
from tensormill.dataset.stored import StoredDataset
from tensormill.export.contract import AnyExport
from tensormill.export.ownership import refuse_foreign_files


def build(
    pipeline: Pipeline,
    out_dir: Path,
    options: Options,
    listeners: Sequence[Listener] = (),
    client: Any = None,
    executors: Executors | None = None,
) -> Summary:
    """Bring the dataset in `out_dir` and its exports up to date with a pipeline's inputs, settings and code.

    Until the commit, the finished dataset stays as it is, and whatever stops the build, the same call resumes it.
    A `Refused` leaves the folder as it was found.
    """
    store = dataset_store(out_dir)
    guards.refuse_to_start(store, options)
    with locked_session(store, options, listeners, client, executors) as (store, session):
        last = Target(with_remembered_settings(pipeline, store), store, options, store.at("scratch"))
        exports = choose_exports(last.pipeline, store, options)
        if not options.overwrite:
            refuse_foreign_files(store, exports)
        for target in last.chain():
            manifest, totals = _build_dataset(target, session, exports if target is last else {})
        if last.earlier is None and store.names(EARLIER) and guards.is_ours(store.at(EARLIER)):
            store.delete(EARLIER)
        stored = StoredDataset(store, manifest)
        run_exports(stored, last.pipeline, exports, session, totals.prepared, overwrite=options.overwrite)
        for remark in last.pipeline.remarks(stored) if manifest.items.built or not manifest.items.reused else ():
            session.emit(Notice(remark, warning=True))
    summary = summary_of(store, manifest)
    session.emit(Finished(summary, manifest.reasons))
    return summary


def _build_dataset(target: Target, session: Session, exports: dict[str, AnyExport]) -> tuple[Manifest, Totals]:
    state = read_state(target.store)
    if state.manifest and target.is_up_to_date(state, session):
        counts = state.manifest.items
        session.emit(Notice(f"{target.name}: {counts.total:,} items, nothing to build"))
        counts = replace(counts, built=0, reused=counts.built + counts.reused)
        return commit.amend(target, state.manifest, replace(state.manifest, items=counts)), Totals({}, counts)
    stamp = target.listing_stamp(session)  # Taken first, so that a change during the build shows in the next one.
    decision = target.decide(session)
    if not target.options.overwrite:
        refuse_foreign_files(target.store, exports, decision.plan.listing.keys)
    session.emit(Notice(describe_plan(target.name, decision.plan)))
    for remark in remarks_on_renumbering(target.pipeline, target.store, decision.plan):
        session.emit(Notice(remark, warning=True))
    fan_out = FanOut(target, decision, session, exports)
    totals = fan_out.run()
    return commit.finish(target, decision, fan_out, stamp, session), totals


def describe_plan(name: str, plan: Plan) -> str:
    reasons = ", ".join(f"{count:,} {reason}" for reason, count in plan.reasons.items())
    work = f"{plan.to_compute:,} to build ({reasons})" if reasons else "nothing to build"
    dropped = f", {plan.dropped.count:,} to drop" if plan.dropped.count else ""
    return f"{name}: {len(plan.listing):,} items, {work}{dropped}"
