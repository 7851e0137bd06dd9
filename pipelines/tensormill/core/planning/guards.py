"""Refuse to destroy work by accident."""

import ast
import contextlib
import os
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

from tensormill.core.changes import recipe_ids
from tensormill.core.changes.recipe import code_details, differences, hash_of, stale_stages
from tensormill.core.contract.cluster_config import check_run_options
from tensormill.core.contract.options import Options
from tensormill.core.planning.history import History
from tensormill.core.planning.listing import BLOCKS
from tensormill.core.planning.plan import Plan
from tensormill.dataset.ledger import read_ledger
from tensormill.dataset.manifest import Recipe, Recipes, read_journal, read_manifest
from tensormill.dataset.parts import run_of
from tensormill.dataset.status import EARLIER
from tensormill.errors import Refused
from tensormill.store import disk
from tensormill.store.contract import Store
from tensormill.store.lock import LOCK, refuse_if_busy

DROP_SHARE = 0.1


@dataclass(frozen=True)
class RecipeChoice:
    """What becomes of the rows of each recipe that the ledgers name."""

    recipes: Recipes
    accepted: tuple[str, ...]  # the ids whose rows stand
    stale: dict[str, frozenset[str]]  # for each id that is retired but has some stage left, the stages to compute
    extended: tuple[str, ...] = ()  # the accepted ids that the current recipe only extends


def is_ours(store: Store) -> bool:
    """Whether a folder holds a dataset of ours, however damaged, or what a build leaves before its first part."""
    if not store.names() or read_manifest(store) or read_journal(store):
        return True
    for name in (name.removesuffix(".parquet") for name in store.names("ledgers")):
        with contextlib.suppress(OSError, ValueError, KeyError):
            if run_of(name) is not None and read_ledger(store, name, ["rows"]):
                return True
    names = {name for name in store.names() if not name.startswith(".")}
    if EARLIER in names and is_ours(store.at(EARLIER)):
        names.remove(EARLIER)
    if LOCK in names or store.stat(f"{BLOCKS}/index.json"):
        names -= {LOCK, "scratch", BLOCKS}
    return not names


def refuse_to_start(store: Store, options: Options) -> None:
    """Refuse options that contradict each other, and a folder that is busy or is not ours."""
    if options.overwrite and options.keep_built:
        raise Refused("--overwrite rebuilds what --keep-built would keep. Give one of them.")
    check_run_options(options)
    refuse_if_busy(store)
    out = store.at("..")
    if _is_file(out):
        raise Refused(f"--out-dir {out} is a file. Give a folder.")
    if not options.overwrite and (_is_file(store) or not is_ours(store)):
        raise Refused(f"{store} exists, but tensormill did not make it. Use another --out-dir, or add --overwrite.")


def _is_file(store: Store) -> bool:
    return bool(store.stat("")) if store.is_remote else os.path.exists(str(store)) and not os.path.isdir(str(store))


def choose_recipes(
    recipe: Recipe, before: Recipes, history: History, options: Options, extends: Iterable[Recipe] = ()
) -> RecipeChoice:
    """Decide what happens to rows that were made with other settings, code or opened files, or refuse.

    The rows of the recipes that this one `extends` stand like its own.
    """
    changed, opened = {}, {}
    for name in before.known:
        changed[name], opened[name] = recipe_ids.changed_files(before.opened.get(name, {}), checksum=options.checksum)
    same = [name for name, one in before.known.items() if hash_of(one) == hash_of(recipe) and not changed[name]]
    unused = hash_of(recipe) if hash_of(recipe) not in before.known else hash_of([recipe, disk.token()])
    current = before.current if before.current in same else next(iter(same), unused)
    earlier = {hash_of(one) for one in extends} if history.built.keys() - {*same} else set()
    extended = [name for name, one in before.known.items() if hash_of(one) in earlier and not changed[name]]
    others = sorted(history.built.keys() - {*same, *extended})
    details = before.details | code_details(recipe)
    recipes = Recipes(current, before.known | {current: recipe}, opened=opened, details=details)
    if options.keep_built and options.force is not True:
        recipes = replace(recipes, kept=tuple(others))
    elif options.overwrite or options.force is True:
        recipes = replace(recipes, retired=tuple(others))
    else:
        agreed = [name for name in others if before.current == current]
        kept, retired = (tuple(name for name in names if name in agreed) for names in (before.kept, before.retired))
        recipes = replace(recipes, kept=kept, retired=retired)
    for name in others:
        if history.built[name] and name not in recipes.kept + recipes.retired:
            causes = differences(before.known[name], recipe, details) if before.known[name] else ["which is not known"]
            causes += [f"the file {path}, which the code opens, changed" for path in changed[name]]
            raise Refused(
                f"{history.built[name]:,} items here were built with other settings or code: {'; '.join(causes)}. "
                "Add --overwrite to rebuild what that affects, or --keep-built to keep them in a mixed dataset, or "
                "use another --out-dir."
            )
    stale = {name: stale_stages(before.known[name], recipe) for name in recipes.retired if not changed[name]}
    return RecipeChoice(
        recipes=recipe_ids.only(recipes, history.built),
        accepted=(current, *same, *extended, *recipes.kept),
        extended=tuple(extended),
        stale={name: stages for name, stages in stale.items() if len(stages) < len(recipe)},
    )


def refuse_changed_meaning(recipes: Recipes, history: History, old_info: Any, new_info: Any) -> None:
    """Rows may stand for a class or a channel by its place in a list. Kept rows are wrong if those places move."""
    kept = [name for name in recipes.kept if history.built[name]]
    pairs = [(old_info, new_info)] if kept else []
    for name in kept:
        pairs.append((recipes.known[name], recipes.known[recipes.current]))
        pairs.append((_variables(recipes, name), _variables(recipes, recipes.current)))
    for label, before, after in (found for old, new in pairs for found in _moved_names("", old, new)):
        raise Refused(
            f"--keep-built would change what stored values mean: {label} was {before!r:.200} and is {after!r:.200}. "
            "Keep the order and add new names at the end, or use --overwrite."
        )


def _variables(recipes: Recipes, name: str) -> dict[str, Any]:
    """The short values that a recipe's code uses."""
    found, text = {}, repr(recipes.known[name])
    for label, value in (one for digest, parts in recipes.details.items() if digest in text for one in parts.items()):
        with contextlib.suppress(ValueError, SyntaxError):
            found[label] = ast.literal_eval(value)
    return found


def _moved_names(label: str, old: Any, new: Any) -> Iterator[tuple[str, Any, Any]]:
    if isinstance(old, Mapping) and isinstance(new, Mapping):
        for key in old.keys() & new.keys():
            yield from _moved_names(str(key), old[key], new[key])
    elif all(isinstance(names, list | tuple) and all(isinstance(n, str) for n in names) for names in (old, new)):
        shifted = any(name in new and [name] != list(new[place : place + 1]) for place, name in enumerate(old))
        if shifted or (label in ("classes", "channel_names") and list(new[: len(old)]) != list(old)):
            yield label, old, new
    elif label == "hz" and old != new:
        yield label, old, new


def refuse_drop(plan: Plan, options: Options) -> None:
    dropped = plan.dropped
    if dropped.count > DROP_SHARE * dropped.of_built and not options.allow_drop:
        raise Refused(
            f"this would drop {dropped.count:,} of the {dropped.of_built:,} built items, which are no longer among the "
            f'inputs (the first is "{dropped.first_key()}"). Check the input paths and --limit, or add --allow-drop.'
        )
