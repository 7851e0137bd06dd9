"""Compare the list of items with the ledgers, and decide for each item: leave, copy, restage or compute."""

from dataclasses import dataclass

import numpy as np
import pyarrow.compute as pc
from numpy.typing import NDArray

from tensormill.core.changes.input_files import MISSING, NO_FILES
from tensormill.core.changes.recipe import stale_stages
from tensormill.core.contract.options import Options
from tensormill.core.planning import guards
from tensormill.core.planning.content_cache import current_contents
from tensormill.core.planning.history import History, State, read_history
from tensormill.core.planning.listing import Listing
from tensormill.dataset.digest import Hashes
from tensormill.dataset.ledger import BUILT, FAILED, SKIPPED
from tensormill.dataset.manifest import Counts, Recipe, Recipes
from tensormill.dataset.parts import Part, run_of
from tensormill.dataset.schema import Field, Schema
from tensormill.errors import Refused
from tensormill.store.contract import Store

LEAVE, COPY, RESTAGE, COMPUTE = range(4)
"""What happens to an item: its part is left as it is; its rows are copied to a new part; only its stale stages are
computed; or all of it is computed."""

MISFIT = "SchemaMisfit"
LOST = "WorkerLost"

Mask = NDArray[np.bool_]


@dataclass(frozen=True)
class Plan:
    """What to do with each listed item. `entries` gives the place of its earlier entry in `history`, or -1."""

    listing: Listing
    history: History
    recipes: Recipes
    schema: dict[str, Field] | None
    actions: NDArray[np.uint8]
    entries: NDArray[np.int64]
    whole_parts: dict[int, Part]  # by their first item's position
    settled: Counts  # of the items that are left or copied
    reasons: dict[str, int]  # why the others are computed
    dropped: int
    rehashed: tuple[Hashes, Hashes]  # stamps and contents

    @property
    def has_work(self) -> bool:
        return bool(self.actions.any())

    @property
    def to_compute(self) -> int:
        return sum(self.reasons.values())


def make_plan(
    store: Store, state: State, listing: Listing, recipe: Recipe, declared: Schema | None, options: Options
) -> Plan:
    """Decide what to do with each listed item, given what earlier runs left in the store. Nothing is written.

    An item is reused if some ledger has an entry with its key, its value and file contents are unchanged, and the
    entry's recipe is accepted. Parts of builds that were killed count like any others, which is how a build resumes.
    Raises `Refused` if the plan would destroy work that the options do not allow it to.
    """
    history = read_history(store, state)
    recipes = guards.settle_recipes(recipe, state, history, options)
    positions = np.array(pc.index_in(history.entries["key"], listing.keys).fill_null(-1).to_numpy(), np.int64)
    listed = positions >= 0
    dropped = guards.count_dropped(history, ~listed | (listing.stamps[positions] == MISSING), options)

    unchanged, rehashed = _unchanged(store, listing, history, positions, options)
    built = history.where("outcome", BUILT)
    accepted = history.where("recipe", recipes.current, *recipes.kept)
    schema, fits = _settle_schema(history, unchanged & accepted, declared, recipes)
    partly_fresh = [n for n in recipes.retired if len(stale_stages(recipes.known[n], recipe)) < len(recipe)]
    restageable = unchanged & built & history.where("recipe", *partly_fresh)
    reusable = unchanged & accepted & fits

    # Where several entries could serve an item, the later assignment wins: the better kind, then the newer.
    entries = np.full(len(listing), -1, np.int64)
    actions = np.full(len(listing), COMPUTE, np.uint8)
    for action, mask in ((RESTAGE, restageable), (COPY, reusable)):
        entries[positions[mask]], actions[positions[mask]] = np.flatnonzero(mask), action
    retried = _retried(history, state, options) & reusable & (entries[positions] == np.arange(len(history)))
    entries[positions[retried]], actions[positions[retried]] = -1, COMPUTE

    why = np.zeros(len(listing), np.uint8)
    for reason, mask in enumerate((listed, unchanged, retried), start=1):
        why[positions[mask]] = reason
    names = ("new", "input changed", "settings or code changed", "failed before")
    counted = np.bincount(why[actions != COPY], minlength=len(names)).tolist()
    reasons = {name: count for name, count in zip(names, counted, strict=True) if count}
    kept = entries[actions == COPY]
    reused, skipped, failed = (int(history.where("outcome", o)[kept].sum()) for o in (BUILT, SKIPPED, FAILED))
    settled = Counts(len(listing), 0, reused, skipped, failed)
    whole = _leave_whole_parts(history, positions, entries, actions)
    return Plan(listing, history, recipes, schema, actions, entries, whole, settled, reasons, dropped, rehashed)


def _unchanged(
    store: Store, listing: Listing, history: History, positions: NDArray[np.int64], options: Options
) -> tuple[Mask, tuple[Hashes, Hashes]]:
    """[entries]: whether the item is still listed, with the same value and file contents."""
    same = (positions >= 0) & (history.numbers("version") == listing.versions[positions])
    stamps, recorded = listing.stamps[positions], history.numbers("stamp")
    unsure = same & ((stamps != recorded) | (options.checksum & (stamps != NO_FILES)))
    asked, which = np.unique(positions[unsure], return_inverse=True)
    contents = current_contents(store, listing, asked, trust_cache=not options.checksum)
    same[unsure] = contents[which] == history.numbers("content")[unsure]
    useful = np.isin(asked, positions[same & (stamps != recorded) & (stamps != MISSING)])
    return same, (listing.stamps[asked[useful]], contents[useful])


def _settle_schema(
    history: History, candidates: Mask, declared: Schema | None, recipes: Recipes
) -> tuple[dict[str, Field] | None, Mask]:
    """The schema, and which entries hold under it. One that was inferred lasts while any of its rows do."""
    built = history.where("outcome", BUILT)
    schema = None if declared is None else dict(declared)
    if schema is None and (candidates & built).any():
        schema = history.parts[int(history.spread(range(len(history.parts)), int)[candidates & built][0])].schema
    # The order counts: items that hold a table's cells by position mean something else under a reordered header.
    wanted = list((schema or {}).items())
    same = history.spread([list((header.schema or {}).items()) == wanted for header in history.parts])
    if (candidates & built & ~same & history.where("recipe", *recipes.kept)).any():
        raise Refused("--keep-built cannot keep rows whose columns differ from the new ones. Use --overwrite.")
    return schema, same | ~(built | history.where("kind", MISFIT))


def _retried(history: History, state: State, options: Options) -> Mask:
    """[entries]: failures that are tried again. A lost worker or a stopped build is no fault of the item."""
    retried = history.where("outcome", FAILED) if options.retry_failed else history.where("kind", LOST)
    for run, kind in state.journal.pardoned if state.journal else ():
        in_run = history.spread([run_of(header.part.name) == run for header in history.parts])
        retried |= in_run & history.where("kind", kind)
    return retried


def _leave_whole_parts(
    history: History, positions: NDArray[np.int64], entries: NDArray[np.int64], actions: NDArray[np.uint8]
) -> dict[int, Part]:
    """Turn COPY into LEAVE for each part whose items are all wanted, and still side by side."""
    whole = {}
    for header, start, stop in zip(history.parts, history.starts[:-1], history.starts[1:], strict=True):
        first = int(positions[start])
        span = slice(first, first + stop - start)
        if first >= 0 and np.array_equal(entries[span], np.arange(start, stop)) and (actions[span] == COPY).all():
            actions[span] = LEAVE
            whole[first] = header.part
    return whole
