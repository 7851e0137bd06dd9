"""Try a few items on one worker before the fan-out, so that settings which fit no item are refused.

This is for a pipeline that can tell only from a row's values whether its settings fit. The driver runs none of its
code, and the worker keeps the pipeline that it has set up. Other workers set it up meanwhile, since loading a model
may take long. Nothing is stored.
"""

from functools import partial

import numpy as np

from tensormill.core.changes.input_files import MISSING
from tensormill.core.contract.pipeline import Batch, Item
from tensormill.core.driver.session import Session
from tensormill.core.planning.item_source import unpack
from tensormill.core.planning.listing import Listing, Page
from tensormill.core.planning.plan import Plan
from tensormill.core.worker import outcomes
from tensormill.core.worker.batch_items import SourceItems
from tensormill.core.worker.messages import SETUP_S, SETUP_SPAN, Run
from tensormill.core.worker.pipeline_cache import file_tracker, in_use, ready_pipeline, tear_down
from tensormill.dataset.ledger import FAILED
from tensormill.errors import Outage, Refused
from tensormill_cluster.execution.executor import WAVE_TASKS, Watch, Workload

_MOST_ITEMS = 32
_PACKED = ("key", "packed")


def refuse_if_all_fail(session: Session, run: Run, plan: Plan) -> None:
    """A crash, a hang or an outage refuses nothing: the build meets it again, and knows what to do about it."""
    if plan.settled.reused or not run.max_failures_in_a_row:
        return
    workload = Workload("trial", partial(_tried, run=run), run.timeout_s, per_item=False)
    executor = session.executor(workload, max(1, plan.to_compute))
    others = min(executor.slots, plan.to_compute, WAVE_TASKS) - 1
    executor.submit([_spread(plan.listing), *([] for _ in range(others))])
    results = []
    while executor:
        results += [result for pages, result in executor.collect(1.0) if pages]
    if isinstance(refusal := results[0], str):
        executor.close(partial(tear_down, run.id))
        raise Refused(refusal)
    executor.close()


def _spread(listing: Listing) -> list[Page]:
    positions = np.unique(np.linspace(0, len(listing) - 1, _MOST_ITEMS).astype(int))
    return listing.take(positions.tolist()).pages


def _tried(pages: list[Page], watch: Watch, run: Run) -> str | None:
    """Why the build is refused, or None as soon as one item does not fail."""
    problems = []
    try:
        with in_use(run):
            watch.begin(*SETUP_SPAN, at_least_s=SETUP_S)
            ready_pipeline(run)
            for page in pages:
                if not (listed := page.read())["decided"][0].is_valid:
                    watch.begin(0, 1)
                    if run.source and page.block:
                        problems.append(_problem(run, Batch(SourceItems(run.source, page.block, page.first, listed))))
                    else:
                        problems.append(_problem(run, Batch([unpack(*(listed[n][0].as_py() for n in _PACKED))])))
                    if not problems[-1]:
                        return None
    except Outage as outage:
        return str(outage.__cause__) if isinstance(outage.__cause__, Refused) else None
    if not problems:
        return None
    others = f"{len(problems) - 1} more items from all over the input" if len(problems) > 2 else "the other item"
    rest = f"Nothing was built, since {others} failed too. If the rest are good, add --max-failures-in-a-row 0."
    return f"{problems[0]}{rest * (len(problems) > 1)}".strip()


def _problem(run: Run, batch: Batch) -> str | None:
    item: Item = batch.items[0]
    tracker = file_tracker(run)
    try:
        with tracker.watching(item.files):
            (result,) = ready_pipeline(run).process_batch(batch)  # type: ignore[misc]
            outcomes.rows_of(result)
    except BaseException as error:
        outcomes.raise_if_outage(error, item, MISSING)
        if (outcome := outcomes.outcome_of(error)).outcome == FAILED:
            return f'"{item.key}": {outcome.reason}\n{outcome.user_frames}'
    finally:
        tracker.assign([item])
    return None
