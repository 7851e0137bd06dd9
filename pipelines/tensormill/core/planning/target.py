"""Everything that is decided before any work: a pipeline checked, its items listed, and a plan made."""

import copy
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from tensormill.core.changes.input_files import MISSING, leaving_out, stamp_of
from tensormill.core.changes.recipe import hash_of, recipe_of, released_recipe, stages_of, stale_stages
from tensormill.core.changes.user_code import Parcel
from tensormill.core.contract.options import Options
from tensormill.core.contract.pipeline import Pipeline, name_of
from tensormill.core.contract.settings import as_json, describe
from tensormill.core.driver.commit import is_present
from tensormill.core.planning import guards
from tensormill.core.planning.history import State, present, read_state
from tensormill.core.planning.listing import Listing, list_earlier, list_items
from tensormill.core.planning.plan import Plan, make_plan
from tensormill.core.worker.messages import Run
from tensormill.dataset.schema import Field, name_problem
from tensormill.dataset.status import EARLIER
from tensormill.dataset.stored import StoredDataset
from tensormill.errors import Refused
from tensormill.store import disk
from tensormill.store.contract import Store


class Target:
    """One pipeline and the dataset folder that it builds. Nothing here writes."""

    def __init__(self, pipeline: Pipeline, store: Store, options: Options) -> None:
        self.pipeline, self.store, self.options = copy.copy(pipeline), store, options
        self.name = name_of(pipeline)
        guards.refuse_foreign_folder(store, self.read_state(), options)
        with leaving_out(store):
            self.pipeline.check()
        self.stages = stages_of(self.pipeline, vars(pipeline))
        self.recipe = recipe_of(self.stages)
        stored = self.read_state().recipes
        if stored and hash_of(self.recipe) not in stored.known:
            released = released_recipe(self.pipeline, vars(pipeline))
            self.recipe = released if hash_of(released) in stored.known else self.recipe
        self.schema = _checked_schema(self.pipeline)
        earlier = self.pipeline.earlier()
        self.earlier = None if earlier is None else Target(earlier, store.at(EARLIER), options)
        self.listing_stamp = self._listing_stamp()

    def read_state(self) -> State:
        return read_state(self.store, overwrite=self.options.overwrite)

    def chain(self) -> list["Target"]:
        """The targets to build, in order, ending with this one."""
        return [*(self.earlier.chain() if self.earlier else ()), self]

    def settings(self, *kinds: str) -> dict[str, Any]:
        described = describe(self.pipeline.Settings)
        return {n: as_json(getattr(self.pipeline.settings, n)) for n, s in described.items() if s.kind in kinds}

    @cached_property
    def listing(self) -> Listing:
        if self.earlier:
            return list_earlier(StoredDataset(self.earlier.store))
        with leaving_out(self.store):
            listing = list_items(self.pipeline.items(), self.options.limit)
        if not len(listing):
            raise Refused(f"{self.name} found no items. Check the input paths and selection settings.")
        return listing

    def some_inputs(self) -> list[Path]:
        """A few of the files that items read, to check that workers see them."""
        listing = self.listing
        there = np.flatnonzero(listing.stamps > MISSING).tolist()
        return [listing.item(position).files[0] for position in dict.fromkeys(there[:1] + there[-1:])]

    def is_up_to_date(self, state: State) -> bool:
        """Whether the files that the items are listed from show that there is nothing to do."""
        manifest, options = state.manifest, self.options
        if manifest is None or state.journal or self.listing_stamp is None or options.checksum:
            return False
        return (
            manifest.listing_stamp == self.listing_stamp
            and not manifest.mixed
            and not (options.retry_failed and manifest.items.failed)
            and all(present(self.store, part) for part in manifest.parts)
            and all(is_present(self.store, combined) for combined in manifest.combined.values())
        )

    def plan(self, state: State) -> Plan:
        return make_plan(self.store, state, self.listing, self.recipe, self.schema, self.options)

    def new_run(self, plan: Plan, store: Store) -> Run:
        stale = {name: stale_stages(plan.recipes.known[name], self.recipe) for name in plan.recipes.retired}
        try:
            parcel = Parcel(self.pipeline)
        except Exception as error:
            raise Refused(
                f"{self.name} cannot be sent to the workers: {error}. Open files, models and locks in setup()."
            ) from error
        return Run(
            id=disk.token(),
            store=store,
            number=plan.history.last_run + 1,
            pipeline=parcel,
            recipe=plan.recipes.current,
            stale=stale,
            fresh_fields={
                name: [field for stage in self.stages if stage.name not in stages for field in stage.fields]
                for name, stages in stale.items()
            },
            stages=frozenset(self.recipe),
            earlier=StoredDataset(self.earlier.store) if self.earlier else None,
            timeout_s=min(self.options.item_timeout, 1e8) or None,
            most_workers=self.pipeline.most_workers,
            max_failures_in_a_row=self.options.max_failures_in_a_row,
        )

    def _listing_stamp(self) -> str | None:
        paths = self.pipeline.listed_from()
        if not paths or self.earlier:
            return None
        schema = {name: str(field) for name, field in (self.schema or {}).items()}
        combiners = [(combiner.name, as_json(combiner.made_with)) for combiner in self.pipeline.combiners()]
        settings = self.settings("data", "code", "selection")
        return hash_of([stamp_of(paths), settings, self.options.limit, self.recipe, schema, combiners])


def _checked_schema(pipeline: Pipeline) -> dict[str, Field] | None:
    schema = pipeline.schema()
    for name, field in (schema or {}).items():
        if problem := name_problem(name):
            raise Refused(f"{problem}. Rename it.")
        if not isinstance(field, Field):
            raise Refused(f'schema(): "{name}" is {field!r}. Give tensormill.Field(dtype, shape).')
    return dict(schema) if schema else None
