"""Everything that is decided before any work: a pipeline is checked, its items are listed, and a plan is made."""

import contextlib
import copy
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, cast

import msgspec
import pyarrow as pa

from tensormill.core.changes import recipe_ids
from tensormill.core.changes.input_files import content_of_all, leaving_out, stamp_of
from tensormill.core.changes.opened_files import recording
from tensormill.core.changes.recipe import hash_of, recipe_of, released_recipe, stages_of
from tensormill.core.contract.options import Options
from tensormill.core.contract.pipeline import Pipeline, name_of
from tensormill.core.contract.settings import as_json, describe
from tensormill.core.contract.source import Block, Source
from tensormill.core.planning import guards
from tensormill.core.planning.history import History, State, present, read_history, read_state
from tensormill.core.planning.item_source import ItemSource, earlier_items
from tensormill.core.planning.listing import Listing, blocks_stamp, list_on_driver, list_on_workers
from tensormill.core.planning.matching import Rules
from tensormill.core.planning.plan import Plan, make_plan
from tensormill.dataset.ledger import key_hashes
from tensormill.dataset.manifest import Recipe, Recipes
from tensormill.dataset.schema import Field, name_problem
from tensormill.dataset.status import EARLIER
from tensormill.dataset.stored import StoredDataset
from tensormill.errors import Refused, nearest
from tensormill.export.contract import Work
from tensormill.store.contract import Store
from tensormill.store.copies import absolute

Forced = tuple[tuple[int, tuple[str, ...] | None], ...]


@dataclass(frozen=True)
class Decision:
    """A plan, with the choices that it rests on. `state` has any recipes of format 1 in today's terms."""

    state: State
    plan: Plan
    rules: Rules
    choice: guards.RecipeChoice
    forced: Forced


class Target:
    """One pipeline and the dataset that it builds.

    Nothing here changes the dataset. Listings and plans are written to `scratch`, and unless this is a `dry` run, the
    listings of blocks are kept in the store for the next build.
    """

    def __init__(
        self, pipeline: Pipeline, store: Store, options: Options, scratch: Store, *, dry: bool = False
    ) -> None:
        self.pipeline, self.store, self.options, self.scratch = copy.copy(pipeline), store, options, scratch
        self._dry = dry
        self.name, self._attributes = name_of(pipeline), vars(pipeline)
        self.is_built_in = type(pipeline).__module__.startswith("tensormill.")
        # A built-in pipeline's own reads are not tracked, unless all that it does is call a user's function.
        self.tracks_all = not self.is_built_in or getattr(pipeline, "_runs_user_code", False)
        self.listed_files: set[str] = set()  # those that the items were listed from
        with leaving_out(store):
            self.pipeline.check()
        self.stages = stages_of(self.pipeline, self._attributes)
        self.recipe = self._with_dependencies(recipe_of(self.stages))
        self.schema = _checked_schema(self.pipeline)
        earlier = self.pipeline.earlier()
        self.earlier = Target(earlier, store.at(EARLIER), options, scratch, dry=dry) if earlier else None
        self._listing: Listing | None = None

    def chain(self) -> list["Target"]:
        """The targets to build, in order, ending with this one."""
        return [*(self.earlier.chain() if self.earlier else ()), self]

    def settings(self, *kinds: str) -> dict[str, Any]:
        described = describe(self.pipeline.Settings)
        return {n: as_json(getattr(self.pipeline.settings, n)) for n, s in described.items() if s.kind in kinds}

    def info(self) -> dict[str, Any]:
        """The pipeline's info as it will read back, so that exports see the same now as later."""
        info = {**self.source.info(), **self.pipeline.info()}
        return dict(msgspec.json.decode(msgspec.json.encode(info, enc_hook=as_json)))

    @cached_property
    def source(self) -> Source:
        """A pipeline that has its own `items` may use the name `source` for anything but a `Source`."""
        if self.earlier:
            return earlier_items(StoredDataset(self.earlier.store))
        named = getattr(self.pipeline, "source", None)
        if Source in type(named).__mro__:
            return cast(Source, named)
        if named is None or getattr(self.pipeline.items, "__func__", None) is not Pipeline.items:
            return ItemSource(self.pipeline.items)
        source: Source = named() if callable(named) else named
        if Source not in type(source).__mro__:
            raise Refused(f"{self.name}: its source is {source!r:.60}. Give one from tensormill.sources.")
        return source

    def listing(self, work: Work) -> Listing:
        if self._listing is None:
            source, options = self.source, self.options
            if isinstance(source, ItemSource):
                with leaving_out(self.store), self._noting_files():
                    self._listing = list_on_driver(source, self.scratch, 0 if self.earlier else options.limit)
            else:
                into = self.scratch if self._dry else self.store
                self._listing = list_on_workers(
                    source, self._blocks, self.store, into, work, options.limit, trust_stamps=not options.checksum
                )
            if not len(self._listing):
                raise Refused(
                    f"{self.name} found no items. Check the input paths and selection settings, and that the inputs "
                    "are not empty."
                )
        return self._listing

    def listing_stamp(self, work: Work) -> str:
        """A hash of all that a finished dataset depends on, as far as sizes and mtimes can tell."""
        schema = [(name, str(field)) for name, field in (self.schema or {}).items()]
        combiners = [(combiner.name, as_json(combiner.made_with)) for combiner in self.pipeline.combiners()]
        rest = [self.settings("data", "code", "selection"), self.options.limit, self.recipe, schema, combiners]
        if self._listed_from is not None:
            return hash_of([self._listed_from, *rest])
        items = self.listing(work).stamp if self.source.lists_on_driver else blocks_stamp(self.source, self._blocks)
        return hash_of([items, self.info(), *rest])

    def is_up_to_date(self, state: State, work: Work) -> bool:
        """Whether stamps alone show that there is nothing to do, so that no ledger need be read."""
        manifest, options, stamp = state.manifest, self.options, self.listing_stamp(work)
        if manifest is None or state.journal or options.checksum or options.force:
            return False
        return (
            manifest.listing_stamp == stamp
            and not (manifest.mixed or manifest.recipes.format1)
            and not (options.retry_failed and manifest.items.failed)
            and all(recipe_ids.changed_files(f, checksum=False) == ([], f) for f in manifest.recipes.opened.values())
            and present(self.store.snapshot(), manifest.parts)
            and all(present(self.store.at(c.folder).snapshot(), c.parts) for c in manifest.combined.values())
        )

    def decide(self, work: Work) -> Decision:
        """Plan the build, or refuse one that would destroy work without the flag that allows it."""
        state, options = read_state(self.store), self.options
        listing, history = self.listing(work), read_history(self.store, state)
        known = recipe_ids.gathered(state.recipes, (header.recipes for header in history.parts), history.built)
        choice = guards.choose_recipes(self.recipe, self._carried_over(known), history, options, self._extended())
        if old := state.manifest:
            state = replace(state, manifest=replace(old, recipes=self._carried_over(old.recipes)))
            guards.refuse_changed_meaning(choice.recipes, history, old.info, self.info())
        forced = self._forced(state, history)
        rules = Rules(
            accepted=choice.accepted,
            extended=choice.extended,
            retried_reasons=tuple(reason for stage in self.stages for reason in stage.retries),
            restageable=tuple(choice.stale),
            format1=known.format1,
            unfit_parts=frozenset(h.part.name for h in history.parts if self._differs_from_declared(h.schema)),
            pardoned=state.journal.pardoned if state.journal else (),
            forced=tuple(
                (run, None if keys is None else key_hashes(pa.array(keys, pa.string()))) for run, keys in forced
            ),
            retry_failed=options.retry_failed,
            checksum=options.checksum,
        )
        plan = make_plan(self.store, self.scratch, self.source, listing, history, rules, work)
        if choice.recipes.kept and any(share.unfit_kept for share in plan.shares):
            raise Refused("--keep-built cannot keep rows whose columns differ from the new ones. Use --overwrite.")
        guards.refuse_drop(plan, options)
        self._refuse_unknown_keys(plan)
        return Decision(state, plan, rules, choice, forced)

    def known_files(self) -> frozenset[str]:
        """The files that settings name. Opening one of them is no news, since the recipe has its content."""
        described = describe(self.pipeline.Settings)
        values = [getattr(self.pipeline.settings, n) for n, s in described.items() if s.kind in ("data", "code")]
        flat = [one for value in values for one in (value if isinstance(value, tuple) else [value])]
        return frozenset(absolute(one) for one in (*flat, *self.options.depends) if isinstance(one, Path))

    @cached_property
    def _blocks(self) -> list[Block]:
        with leaving_out(self.store):
            return list(self.source.blocks())

    @cached_property
    def _listed_from(self) -> int | None:
        paths = () if self.earlier else self.pipeline.listed_from()
        self.listed_files.update(map(absolute, paths))
        return stamp_of(paths) if paths else None

    @contextlib.contextmanager
    def _noting_files(self) -> Iterator[None]:
        def note(path: str) -> None:
            self.listed_files.add(absolute(path))

        with contextlib.nullcontext() if self.is_built_in else recording(note):
            yield

    def _with_dependencies(self, recipe: Recipe) -> Recipe:
        """The files of --depends count for every stage. They go by name and content, so they may move."""
        named: dict[str, str] = {}
        for path in self.options.depends:
            if not path.exists():
                raise Refused(f"--depends {path}: no such file or folder.")
            label = f"(--depends {path.name})"
            with leaving_out(self.store):
                named[label] = named.get(label, "content:") + content_of_all(path)
        return {stage: made_with | named for stage, made_with in recipe.items()}

    def _extended(self) -> Iterator[Recipe]:
        for stage in self.stages:
            for made_with in stage.extends:
                stages = [replace(one, made_with=made_with) if one is stage else one for one in self.stages]
                yield self._with_dependencies(recipe_of(stages))

    def _carried_over(self, recipes: Recipes) -> Recipes:
        if not recipes.format1:
            return recipes
        return recipe_ids.carried_over(recipes, self._released_recipe, recipe_of(self.stages))

    @cached_property
    def _released_recipe(self) -> Recipe:
        return released_recipe(self.pipeline, self._attributes)

    def _differs_from_declared(self, schema: dict[str, Field] | None) -> bool:
        """The order counts: items that hold a table's cells by position mean something else under another header."""
        return self.schema is not None and list((schema or {}).items()) != list(self.schema.items())

    def _forced(self, state: State, history: History) -> Forced:
        """A build that was stopped during --force goes on where it was, with the flag or without it."""
        forced = state.journal.forced if state.journal else ()
        keys = None if isinstance(self.options.force, bool) else tuple(self.options.force)
        if self.options.force and keys not in (earlier for _, earlier in forced):
            return (*forced, (history.last_run + 1, keys))
        return forced

    def _refuse_unknown_keys(self, plan: Plan) -> None:
        keys = [] if isinstance(self.options.force, bool) else list(self.options.force)
        found = {one for share in plan.shares for one in share.found_keys.tolist()}
        for key, hashed in zip(keys, key_hashes(pa.array(keys, pa.string())).tolist(), strict=True):
            if hashed not in found:
                some = plan.listing.read(0, min(10_000, len(plan.listing)))["key"].to_pylist()
                raise Refused(f'--force: no item has the key "{key}"; {nearest(key, some, most=5)}')


def _checked_schema(pipeline: Pipeline) -> dict[str, Field] | None:
    schema = pipeline.schema()
    for name, field in (schema or {}).items():
        if problem := name_problem(name):
            raise Refused(f"{problem}. Rename it.")
        if not isinstance(field, Field):
            raise Refused(f'schema(): "{name}" is {field!r}. Give tensormill.Field(dtype, shape).')
    return dict(schema) if schema else None
