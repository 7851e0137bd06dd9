"""Commit the parts of a build as the next version, unless that would destroy the last one by accident."""

import contextlib
import functools
import importlib.metadata
import platform
import shlex
import sys
from collections import Counter
from dataclasses import replace
from datetime import UTC, datetime

from tensormill.core.changes import recipe_ids
from tensormill.core.changes.version_diff import changes_between
from tensormill.core.contract.events import Notice
from tensormill.core.driver.combine import combine
from tensormill.core.driver.fan_out import FanOut, NoRowsLeft
from tensormill.core.driver.ledger_summary import LedgerSummary, summarise
from tensormill.core.driver.session import Session
from tensormill.core.planning import content_cache
from tensormill.core.planning.guards import DROP_SHARE
from tensormill.core.planning.listing import Listing
from tensormill.core.planning.target import Decision, Target
from tensormill.dataset.ledger import BUILT, FAILED, SKIPPED
from tensormill.dataset.manifest import FORMAT_VERSION, Counts, Manifest
from tensormill.dataset.reasons import reason_lines
from tensormill.dataset.versions import amend_version, commit_version
from tensormill.text import printable

_LIBRARIES = ("tensormill", "numpy", "pyarrow", "dask", "onnxruntime", "scipy", "pillow", "soundfile")


def finish(target: Target, decision: Decision, fan_out: FanOut, listing_stamp: str, session: Session) -> Manifest:
    """Commit the parts that `fan_out` has, after running the combining stages. No change makes no version."""
    store, old = target.store, decision.state.manifest
    summary = summarise(store, [header.part for header in fan_out.totals.headers])
    if fan_out.replaces_rows and not summary.outcomes[BUILT]:
        fan_out.undo()
        lines = "\n".join(reason_lines(summary.reasons.commonest(3)))
        raise NoRowsLeft(
            f"no item has rows now, so the finished dataset stays as it is:\n{lines}\n"
            "Mend the code or the settings, or add --allow-drop if the dataset should really be empty."
        )
    content_cache.remember(store, *decision.plan.rehashed)
    draft = _draft(target, decision, fan_out, summary, None if summary.needs_ledgers else listing_stamp)
    draft = combine(store, draft, summary.keys_digest, target.pipeline.combiners(), decision.state, session)
    if old and _content(draft) == _content(old):
        kept = ("run", "finished_at", "versions", "version", "write_id", "made_by")
        manifest = amend(target, old, replace(draft, **{name: getattr(old, name) for name in kept}))
    else:
        manifest = commit_version(store, draft, old)
    for text in _warnings(target, decision, manifest, summary):
        session.emit(Notice(text, warning=True))
    return manifest


def amend(target: Target, before: Manifest, after: Manifest) -> Manifest:
    """No row has changed. The manifest is written only if it has something new to say, such as a moved input."""
    settings = target.settings("data", "code", "selection", "export")
    after = replace(after, settings=settings, keep_versions=_versions_to_keep(target, before))
    amend_version(target.store, after, changed=replace(after, items=before.items) != before)
    return after


def now() -> str:
    return datetime.now(UTC).isoformat(timespec="milliseconds")


def _content(manifest: Manifest) -> object:
    return manifest.parts, manifest.info, [stage.parts for stage in manifest.combined.values()]


def _versions_to_keep(target: Target, old: Manifest | None) -> int:
    if str(target.store) != str(target.scratch.at("..")):
        return 0  # Only the next pipeline in the chain reads this dataset.
    given = target.options.keep_versions
    return given if given is not None else old.keep_versions if old else Manifest.keep_versions


def _draft(
    target: Target, decision: Decision, fan_out: FanOut, summary: LedgerSummary, listing_stamp: str | None
) -> Manifest:
    totals, old = fan_out.totals, decision.state.manifest
    recipes = recipe_ids.gathered(decision.choice.recipes, (header.recipes for header in totals.headers), ())
    recipes = recipe_ids.only(replace(recipes, retired=()), summary.recipes)
    built, seconds = (
        min(totals.counts.built, summary.outcomes[BUILT]),
        totals.seconds + Counter(old.seconds if old else {}),
    )
    return Manifest(
        format_version=FORMAT_VERSION,
        pipeline=target.name,
        settings=target.settings("data", "code", "selection", "export"),
        info=target.info(),
        schema=fan_out.schema,
        items=Counts(
            total=summary.outcomes.total(),
            built=built,
            reused=summary.outcomes[BUILT] - built,
            skipped=summary.outcomes[SKIPPED],
            failed=summary.outcomes[FAILED],
        ),
        rows=totals.rows,
        digest=summary.digest,
        items_digest=summary.items_digest,
        mixed=bool(recipes.kept),
        recipes=recipes,
        run=fan_out.journal.run,
        listing_stamp=listing_stamp,
        finished_at=now(),
        versions=_library_versions(),
        seconds={step: round(spent, 3) for step, spent in seconds.items()},
        parts=[header.part for header in totals.headers],
        keep_versions=_versions_to_keep(target, old),
        reasons=summary.reasons.commonest(),
        input_folder=_input_folder(decision.plan.listing),
    )


def _warnings(target: Target, decision: Decision, new: Manifest, summary: LedgerSummary) -> list[str]:
    old, found = decision.state.manifest, []
    if summary.changing:
        found.append(
            f"The inputs of {len(summary.changing):,} items changed while they were read (the first is "
            f'"{summary.changing[0]}"). Run the same command again to redo them.'
        )
    for path in recipe_ids.changed_files(new.recipes.opened.get(new.recipes.current, {}), checksum=False)[0]:
        found.append(f"{path}, which the code opens, changed during the build. Build again with --overwrite.")
    if old is None:
        return found
    if new.items.reused and old.input_folder and new.input_folder not in (None, old.input_folder):
        found.append(
            f"The inputs have moved from {old.input_folder} to {new.input_folder}, which costs no rebuild. If rows are "
            "made from a file's path, --force redoes them."
        )
    if decision.rules.format1 and new.items.reused and (any(target.settings("code").values()) or target.tracks_all):
        found.append(
            "This dataset was carried over from format 1, which did not record the files that your code opens, and "
            "rounded some values. If either may matter, build once with --force."
        )
    had = old.items.built + old.items.reused
    if new.version != old.version and new.items.failed + new.items.skipped > DROP_SHARE * had > 0:
        lost = sum(change.lost_rows for change in changes_between(target.store, old, new))
        if lost > DROP_SHARE * had:
            out = shlex.quote(str(target.store.at("..")))
            undo = f" `tensormill restore {out} {old.version}` brings them back." if new.keep_versions else ""
            found.append(f"{lost:,} of the {had:,} items that had rows have lost them.{undo}")
    return found


def _input_folder(listing: Listing) -> str | None:
    """The folder that keys are paths below, if they are."""
    key, (files,) = listing.key(0), listing.files([0])
    return printable(files[0].removesuffix(key).rstrip("/")) if files and files[0].endswith(f"/{key}") else None


@functools.cache
def _library_versions() -> dict[str, str]:
    """What floats may depend on, beside inputs and settings."""
    found = {"python": platform.python_version(), "cpu": _cpu()}
    for name in _LIBRARIES:
        with contextlib.suppress(importlib.metadata.PackageNotFoundError):
            found[name] = getattr(sys.modules.get(name), "__version__", None) or importlib.metadata.version(name)
    return found


def _cpu() -> str:
    try:
        with open("/proc/cpuinfo") as lines:
            return next(line.partition(":")[2].strip() for line in lines if line.startswith("model name"))
    except (OSError, StopIteration):
        return platform.processor() or platform.machine()
