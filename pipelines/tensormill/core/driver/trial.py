"""Run a few items into a temporary folder, for --dry-run and --debug."""

import contextlib
import tempfile
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from tensormill.core.changes.recipe import hash_of
from tensormill.core.contract.options import Options
from tensormill.core.contract.pipeline import Pipeline
from tensormill.core.driver.exports import with_remembered_settings
from tensormill.core.driver.fan_out import new_run
from tensormill.core.driver.loop import Loop
from tensormill.core.driver.session import Executors, Session
from tensormill.core.driver.totals import Totals
from tensormill.core.planning.guards import RecipeChoice
from tensormill.core.planning.history import History
from tensormill.core.planning.matching import Rules
from tensormill.core.planning.plan import make_plan
from tensormill.core.planning.target import Target
from tensormill.dataset.manifest import Recipes
from tensormill.dataset.rows import offsets_of
from tensormill.store.contract import Store
from tensormill.store.folder import Folder


@contextlib.contextmanager
def trial_session(
    pipeline: Pipeline, store: Store, options: Options, executors: Executors | None = None
) -> Iterator[tuple[Target, Session]]:
    """A target that reads the real dataset but writes to a temporary folder, and a session of one local worker."""
    local = replace(options, cluster="local", workers=1, dashboard_address="127.0.0.1:0", performance_report=None)
    local = replace(local, outage_retries=0, max_failures_in_a_row=0)
    with tempfile.TemporaryDirectory(prefix="tensormill-trial-") as name:
        scratch = Folder(Path(name, "scratch"))
        with Session(scratch, local, executors=executors) as session:
            yield Target(with_remembered_settings(pipeline, store), store, local, scratch, dry=True), session


def run_trial(target: Target, session: Session, positions: Sequence[int]) -> tuple[Store, Totals]:
    """Compute the items at these positions. Returns the store that their parts are in."""
    store, listing = target.scratch.at("trial"), target.listing(session).take(positions)
    nothing = History([], offsets_of([]), Counter(), 0)
    plan = make_plan(store, target.scratch, target.source, listing, nothing, Rules(()), session)
    recipe = hash_of(target.recipe)
    run = new_run(target, RecipeChoice(Recipes(recipe, {recipe: target.recipe}), (recipe,), {}), 1, store)
    totals = Totals({}, plan.settled)
    Loop(session, target, run, plan, totals).run(lambda: None)
    return store, totals
