"""Carry out a plan on the workers, with a journal, until every item is in a part and all parts have one schema."""

import contextlib
import os
import time
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from tensormill.core.changes.input_files import MISSING
from tensormill.core.changes.user_code import Parcel
from tensormill.core.driver.loop import FailureStreak, Loop
from tensormill.core.driver.preflight import refuse_if_all_fail
from tensormill.core.driver.session import Session
from tensormill.core.driver.totals import Totals
from tensormill.core.planning.guards import RecipeChoice
from tensormill.core.planning.history import history_of
from tensormill.core.planning.listing import Listing
from tensormill.core.planning.matching import Rules
from tensormill.core.planning.plan import Plan, make_plan
from tensormill.core.planning.target import Decision, Target
from tensormill.core.worker.messages import Run
from tensormill.core.worker.old_parts import signature_by_values
from tensormill.dataset.column_types import signature_of
from tensormill.dataset.ledger import BUILT, Header
from tensormill.dataset.manifest import FORMAT_VERSION, JOURNAL, Journal
from tensormill.dataset.part_reader import PartReader
from tensormill.dataset.parts import PART_FOLDERS, run_of
from tensormill.dataset.schema import Field
from tensormill.dataset.signatures import Folded, fold
from tensormill.dataset.stored import StoredDataset
from tensormill.errors import Refused, Unfinished
from tensormill.export.contract import AnyExport, ItemExport
from tensormill.store import disk
from tensormill.store.contract import Store, write_json
from tensormill.store.fence import unfenced
from tensormill.store.urls import is_url

_JOURNAL_EVERY_S = 1.0


class NoRowsLeft(Refused, Unfinished):
    """Changed code or settings would leave a finished dataset without rows. A streak of failures is that too."""


class FanOut:
    """After `run`, `totals` has the parts of the new dataset and `schema` their schema."""

    def __init__(self, target: Target, decision: Decision, session: Session, exports: Mapping[str, AnyExport]) -> None:
        self._target, self._decision, self._session = target, decision, session
        self._item_exports = {name: export for name, export in exports.items() if isinstance(export, ItemExport)}
        plan, old = decision.plan, decision.state.journal
        self.journal = Journal(
            format_version=FORMAT_VERSION,
            pipeline=target.name,
            run=plan.history.last_run + 1,
            recipes=decision.choice.recipes,
            stage=target.name,
            pardoned=old.pardoned if old else (),
            damaged=decision.state.damaged,
            forced=decision.forced,
        )
        self.totals = Totals(dict(plan.whole_parts), plan.settled)
        self.schema: dict[str, Field] = target.schema or {}
        self._written_at = 0.0

    def run(self) -> Totals:
        plan = self._decision.plan
        if self._target.schema is None:
            known = (name for header in plan.copied_from for name in header.signatures or ())
            self.totals.signature = fold(known).signature
        self._compute(plan, final=False)
        if self._target.schema is None:
            self._settle_schema()
        return self.totals

    @property
    def replaces_rows(self) -> bool:
        """Whether a finished dataset with rows is being built again for other code or settings, and is guarded."""
        old, recipes = self._decision.state.manifest, self._decision.choice.recipes
        again = bool(recipes.retired or self._decision.forced)
        return again and old is not None and old.rows > 0 and not self._target.options.allow_drop

    def undo(self) -> None:
        """Delete what this command wrote, so that the folder is as it was found."""
        store, journal = self._target.store, self._decision.state.journal
        for folder in PART_FOLDERS:
            for entry in store.names(folder):
                if (run_of(entry.partition(".")[0]) or 0) > self._decision.plan.history.last_run:
                    store.delete(f"{folder}/{entry}")
        write_json(store, JOURNAL, journal) if journal else store.delete(JOURNAL)

    def _compute(self, plan: Plan, *, final: bool) -> None:
        if not plan.ranges:
            return
        target = self._target
        run = new_run(target, self._decision.choice, self.journal.run, target.store, final=final)
        if self._item_exports and target.schema and not target.pipeline.combiners():
            run = replace(run, early_exports=Parcel((self._item_exports, target.info(), unfenced(target.scratch))))
        self._session.expect_inputs(some_inputs(plan.listing))
        if getattr(target.pipeline, "_tries_items_first", False) and not final:
            refuse_if_all_fail(self._session, run, plan)
        self._record()
        try:
            try:
                Loop(self._session, target, run, plan, self.totals).run(self._tick)
            except FailureStreak as streak:
                self.journal = replace(self.journal, pardoned=(*self.journal.pardoned, (run.number, streak.kind)))
                failed = self.totals.counts.failed - self.totals.failed_kinds[streak.kind]
                self.totals.counts = replace(self.totals.counts, failed=failed)
                raise
            finally:
                with contextlib.suppress(OSError):
                    self._record()
        except FailureStreak as streak:
            if self.replaces_rows and not self.totals.rows and not plan.settled.reused:
                self.undo()
                raise NoRowsLeft(f"no item has rows, so the finished dataset stays as it is. {streak}") from None
            raise

    def _record(self) -> None:
        write_json(self._target.store, JOURNAL, replace(self.journal, items=self.totals.counts, rows=self.totals.rows))
        self._written_at = time.monotonic()

    def _tick(self) -> None:
        if time.monotonic() - self._written_at > _JOURNAL_EVERY_S:
            with contextlib.suppress(OSError):  # The workers meet the same outage, and wait it out.
                self._record()

    def _settle_schema(self) -> None:
        """Infer the schema from all items' signatures in order, and rewrite the parts that have another.

        Each task knew only the types that had come before it. Rewriting converts stored rows. It computes only the
        items whose fate the whole order decides otherwise: those that lost a conflict of types, or won it, wrongly.
        """
        target, headers = self._target, self.totals.headers
        signed = [_signatures(target.store, header, by_values=False) for header in headers]
        folded = fold(name for signatures in signed for name in signatures)
        if any(folded.misfit(name) for signatures in signed for name in signatures):
            signed = [_signatures(target.store, header, by_values=True) for header in headers]
            folded = fold(name for signatures in signed for name in signatures)
        self.schema = dict(folded.schema)
        winners, losers = _misjudged(folded, signed)
        unlike = {header.part.name for header in headers if header.part.rows and header.schema != self.schema}
        if not (unlike or winners or losers):
            return
        history = history_of(target.store, [header.part.name for header in headers], ())
        # The entries of a part of format 1 have no signatures of their own, so they lose together.
        unsigned = (
            h.part.name
            for h, names in zip(headers, signed, strict=True)
            if h.signatures is None and names.keys() & losers
        )
        rules = Rules(
            self._decision.choice.accepted,
            unfit_parts=frozenset(unsigned),
            winners=winners,
            losers=losers,
            retry_lost=False,
        )
        listing = self._decision.plan.listing
        plan = make_plan(target.store, target.scratch, target.source, listing, history, rules, self._session, unlike)
        built = min(self.totals.counts.built, plan.settled.reused)
        self.totals.parts, self.totals.signature = dict(plan.whole_parts), folded.signature
        self.totals.counts = replace(plan.settled, built=built, reused=plan.settled.reused - built)
        self.journal = replace(self.journal, run=self.journal.run + 1)
        self._compute(plan, final=True)
        if any(header.part.rows and header.schema != self.schema for header in self.totals.headers):
            raise Unfinished("Some rows changed their types while the schema was settled. Run the same command again.")


def _signatures(store: Store, header: Header, *, by_values: bool) -> dict[str, list[str]]:
    """A part of format 1 has none recorded. Its schema stands in, or, at the cost of reading it, its values do."""
    if header.signatures is not None or not header.part.rows:
        return header.signatures or {}
    schema = header.schema or {}
    return {signature_by_values(PartReader(store, schema, header.part)) if by_values else signature_of(schema): [BUILT]}


def _misjudged(folded: Folded, signed: list[dict[str, list[str]]]) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """The signatures of items that failed but fit after all, and of items that were built but do not."""
    pairs = {(name, outcome == BUILT) for signatures in signed for name in signatures for outcome in signatures[name]}
    winners = tuple(name for name, built in pairs if not built and not folded.misfit(name))
    return winners, tuple(name for name, built in pairs if built and folded.misfit(name))


def new_run(target: Target, choice: RecipeChoice, number: int, store: Store, *, final: bool = False) -> Run:
    try:
        parcel = Parcel(target.pipeline)
    except Exception as error:
        raise Refused(
            f"{target.name} cannot be sent to the workers: {error}. Open files, models and locks in setup()."
        ) from error
    return Run(
        id=disk.token(),
        number=number,
        store=store,
        pipeline=parcel,
        recipe=choice.recipes.current,
        stages=frozenset(target.recipe),
        stale=choice.stale,
        fresh_fields={
            name: [field for stage in target.stages if stage.name not in stages for field in stage.fields]
            for name, stages in choice.stale.items()
        },
        recipes=choice.recipes,
        earlier=StoredDataset(unfenced(target.earlier.store)) if target.earlier else None,
        source=None if target.source.lists_on_driver else target.source,
        declared=target.schema,
        final=final,
        tracks_all=target.tracks_all,
        cwd=os.getcwd(),
        known_files=target.known_files(),
        output_paths=(os.path.join(os.path.realpath(str(target.scratch.at(".."))), ""),),
        listed_files=frozenset(target.listed_files),
        early_exports=None,
        batch_limit=target.options.batch_limit,
        timeout_s=min(target.options.item_timeout, 1e8) or None,
        most_workers=target.pipeline.most_workers,
        max_failures_in_a_row=target.options.max_failures_in_a_row,
    )


def some_inputs(listing: Listing) -> list[Path]:
    """The first file of the first item that has one, and of the last, to check that workers see them."""
    found = []
    for index, pick in ((0, 0), (len(listing.pages) - 1, -1)):
        stamps = listing.pages[index].read(["stamp"])["stamp"].to_numpy()
        there = (listing.starts[index] + (stamps > MISSING).nonzero()[0]).tolist()
        found += [Path(files[0]) for files in listing.files(there[pick:][:1]) if not is_url(files[0])]
    return list(dict.fromkeys(found))
