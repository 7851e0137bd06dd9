"""A dry run: what would be built and why, with a size and a time worked out from a few trial items."""

import math
import shutil
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from tensormill.core.contract.options import Options
from tensormill.core.contract.pipeline import Pipeline
from tensormill.core.driver.exports import Exports, choose_exports
from tensormill.core.driver.totals import Totals
from tensormill.core.driver.trial import run_trial, trial_session
from tensormill.core.planning.guards import refuse_to_start
from tensormill.core.planning.matching import COPY, WINDOW_ITEMS
from tensormill.core.planning.plan import Plan
from tensormill.core.planning.target import Target
from tensormill.core.worker.messages import PART_BYTES
from tensormill.dataset.manifest import Counts, dataset_store
from tensormill.dataset.part_reader import PartReader
from tensormill.export.contract import ItemExport
from tensormill.export.ownership import refuse_foreign_files
from tensormill.export.sizes import estimate_export
from tensormill.store.contract import Store
from tensormill.text import in_bytes

_TRIAL_ITEMS, _TRIAL_BATCH_ITEMS = 5, 256
_PART_S, _SMALL_PARTS_A_WORKER = 20.0, 8


@dataclass(frozen=True)
class Estimate:
    """`items.built` is how many would be computed."""

    pipeline: str
    items: Counts
    reasons: dict[str, int]
    dropped: int
    exports: tuple[str, ...]
    free_bytes: int | None  # A bucket has no limit.
    trial: Counts = Counts()
    bytes: int = 0
    files: int = 0
    seconds: float = 0.0
    workers: int = 0
    warnings: list[str] = field(default_factory=list)


def dry_run(pipeline: Pipeline, out_dir: Path, options: Options) -> Estimate:
    """Nothing is written below `out_dir`. The trial runs on one local worker, into a temporary folder."""
    store = dataset_store(out_dir)
    refuse_to_start(store, options)
    with trial_session(pipeline, store, options) as (last, session):
        exports = choose_exports(last.pipeline, store, options)
        for target in last.chain():
            plan = target.decide(session).plan
            if plan.ranges:
                break
        if not options.overwrite:
            refuse_foreign_files(store, exports, plan.listing.keys)
        folders = (path for path in Path(str(store)).parents if path.exists())
        free = None if store.is_remote else shutil.disk_usage(next(folders)).free
        items = replace(plan.settled, built=plan.to_compute)
        estimate = Estimate(last.name, items, plan.reasons, plan.dropped.count, tuple(exports), free)
        if not plan.to_compute:
            return estimate
        return _scaled(estimate, *run_trial(target, session, _trial_positions(target, plan)), exports, options)


def _trial_positions(target: Target, plan: Plan) -> list[int]:
    """Items to compute, spread over the list, except where batches must be neighbours in an earlier dataset."""
    count = 1 if target.earlier else max(_TRIAL_ITEMS, min(target.pipeline.batch_size, _TRIAL_BATCH_ITEMS))
    wanted, found, seen = np.unique(np.linspace(0, plan.to_compute - 1, count).astype(int)), [], 0
    for start in range(0, len(plan.listing), WINDOW_ITEMS):
        stop = min(len(plan.listing), start + WINDOW_ITEMS)
        positions = start + np.flatnonzero(plan.window(start, stop)["action"] > COPY)
        found += positions[wanted[(wanted >= seen) & (wanted < seen + len(positions))] - seen].tolist()
        seen += len(positions)
    return found


def _scaled(estimate: Estimate, store: Store, trial: Totals, exports: Exports, options: Options) -> Estimate:
    scale = estimate.items.built / max(1, trial.counts.total)
    workers = min(estimate.items.built, options.workers or _cores())
    work_s = scale * sum(spent for step, spent in trial.seconds.items() if step not in ("set up", "write"))
    rows_bytes = scale * trial.nbytes
    parts = math.ceil(max(rows_bytes / PART_BYTES, work_s / _PART_S)) + _SMALL_PARTS_A_WORKER * workers
    files_a_part = max((len(header.part.files) for header in trial.headers), default=1)
    per_item = sum(isinstance(export, ItemExport) for export in exports.values())
    files = min(parts, estimate.items.built) * files_a_part + round(per_item * scale * trial.counts.built)
    rows = [
        PartReader(store, one.schema, one.part).read(0, one.part.rows)
        for one in trial.headers
        if one.schema and one.part.rows
    ]
    exported = [estimate_export(name, rows, scale) for name in exports]
    size = round(rows_bytes + sum(nbytes for nbytes, _ in exported))
    warnings = [warning for _, some in exported for warning in some]
    if estimate.free_bytes is not None and size > estimate.free_bytes:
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
