"""A dry run: what would be built and why, with a size and a time worked out from a few trial items."""

import math
import shutil
import tempfile
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from tensormill.core.build import checked_target
from tensormill.core.contract.options import Options
from tensormill.core.contract.pipeline import Pipeline
from tensormill.core.driver.exports import Exports, choose_exports
from tensormill.core.driver.loop import Loop
from tensormill.core.driver.session import Session
from tensormill.core.driver.totals import Totals
from tensormill.core.planning.history import State
from tensormill.core.planning.plan import COPY, Plan, make_plan
from tensormill.core.planning.target import Target
from tensormill.core.worker.messages import PART_BYTES
from tensormill.dataset.manifest import Counts, dataset_store
from tensormill.export.contract import ItemExport
from tensormill.export.ownership import refuse_foreign_files
from tensormill.store.folder import Folder
from tensormill.text import in_bytes

_TRIAL_ITEMS, _TRIAL_BATCH_ITEMS = 5, 256
_PART_S, _SMALL_PARTS_A_WORKER = 20.0, 8


@dataclass(frozen=True)
class Estimate:
    """`items.built` is how many would be computed. An export is reckoned to be as large as its rows."""

    pipeline: str
    items: Counts
    reasons: dict[str, int]
    dropped: int
    exports: tuple[str, ...]
    free_bytes: int
    trial: Counts = Counts()
    bytes: int = 0
    files: int = 0
    seconds: float = 0.0
    workers: int = 0
    warnings: list[str] = field(default_factory=list)


def dry_run(pipeline: Pipeline, out_dir: Path, options: Options) -> Estimate:
    """Nothing is written below `out_dir`. The trial runs on one local worker, into a temporary folder."""
    store = dataset_store(out_dir)
    last = checked_target(pipeline, store, options)
    exports = choose_exports(last.pipeline, store, options.export)
    for target in last.chain():
        plan = target.plan(target.read_state())
        if plan.has_work:
            break
    if not options.overwrite:
        refuse_foreign_files(store, exports, plan.listing.keys)
    free = shutil.disk_usage(next(path for path in Path(str(store)).parents if path.exists())).free
    items = replace(plan.settled, built=plan.to_compute)
    estimate = Estimate(last.name, items, plan.reasons, plan.dropped, tuple(exports), free)
    return _scaled(estimate, _trial(target, plan), exports, options) if plan.to_compute else estimate


def _trial(target: Target, plan: Plan) -> Totals:
    positions = np.setdiff1d(np.flatnonzero(plan.actions > COPY), list(plan.listing.decided))
    count = min(len(positions), max(_TRIAL_ITEMS, min(target.pipeline.batch_size, _TRIAL_BATCH_ITEMS)))
    # Spread over the list, except where batches must be neighbours in an earlier dataset.
    places = np.arange(min(count, 1)) if target.earlier else np.linspace(0, len(positions) - 1, count).astype(int)
    options = replace(
        target.options, cluster="local", workers=1, dashboard_address="127.0.0.1:0", performance_report=None
    )
    with tempfile.TemporaryDirectory(prefix="tensormill-trial-") as name:
        store = Folder(Path(name))
        trial = make_plan(
            store,
            State(None, None),
            plan.listing.take(positions[places]),
            target.recipe,
            plan.schema,
            options,
        )
        totals = Totals({}, trial.settled, trial.schema)
        run = replace(target.new_run(trial, store), max_failures_in_a_row=0)
        with Session(store.root / "scratch", options) as session:
            Loop(session, target.name, run, trial, totals, outage_retries=0).run(lambda: None)
    return totals


def _scaled(estimate: Estimate, trial: Totals, exports: Exports, options: Options) -> Estimate:
    scale = estimate.items.built / max(1, trial.counts.total)
    workers = min(estimate.items.built, options.workers or _cores())
    work_s = scale * sum(spent for step, spent in trial.seconds.items() if step not in ("set up", "write"))
    rows_bytes = scale * trial.nbytes
    parts = math.ceil(max(rows_bytes / PART_BYTES, work_s / _PART_S)) + _SMALL_PARTS_A_WORKER * workers
    files_a_part = max((len(part.files) for part in trial.parts.values()), default=1)
    per_item = sum(isinstance(export, ItemExport) for export in exports.values())
    files = min(parts, estimate.items.built) * files_a_part + round(per_item * scale * trial.counts.built)
    size = round(rows_bytes * (1 + len(exports)))
    warnings = []
    if size > estimate.free_bytes:
        warnings.append(
            f"The disk is too small: this needs about {in_bytes(size)}, and {in_bytes(estimate.free_bytes)} is free."
        )
    if trial.counts.failed:
        warnings.append(f"{trial.counts.failed} of the {trial.counts.total} trial items failed.")
    seconds = round(work_s / workers + trial.seconds["set up"], 1)
    return replace(
        estimate,
        trial=trial.counts,
        bytes=size,
        files=files + len(exports) + 1,
        seconds=seconds,
        workers=workers,
        warnings=warnings,
    )


def _cores() -> int:
    from dask.system import cpu_count

    return int(cpu_count())
