"""Refuse to destroy work by accident."""

from pathlib import Path

import numpy as np
import pyarrow.compute as pc
from numpy.typing import NDArray

from tensormill.core.changes.recipe import differences, hash_of
from tensormill.core.contract.options import Options
from tensormill.core.planning.history import History, State
from tensormill.dataset.ledger import BUILT
from tensormill.dataset.manifest import Recipe, Recipes
from tensormill.dataset.status import EARLIER
from tensormill.errors import Refused
from tensormill.store.contract import Store
from tensormill.store.lock import LOCK

_DROP_SHARE = 0.1


def refuse_foreign_folder(store: Store, state: State, options: Options) -> None:
    folder = Path(str(store))
    if folder.parent.exists() and not folder.parent.is_dir():
        raise Refused(f"--out-dir {folder.parent} is a file. Give a folder.")
    ours = (LOCK, EARLIER, "scratch")
    names = [name for name in store.names() if name not in ours and not name.startswith(".")]
    if (names or folder.is_file()) and not state.recipes and not options.overwrite:
        raise Refused(f"{folder} exists, but tensormill did not make it. Use another --out-dir, or add --overwrite.")


def settle_recipes(recipe: Recipe, state: State, history: History, options: Options) -> Recipes:
    """Decide what happens to rows that were made with other settings or code."""
    current = hash_of(recipe)
    before = state.recipes or Recipes(current, {})
    used = set(pc.unique(history.entries["recipe"].cast("string")).to_pylist()) & before.known.keys()
    others = sorted(used - {current})
    known = {name: before.known[name] for name in others} | {current: recipe}
    if options.overwrite:
        return Recipes(current, known, retired=tuple(others))
    if options.keep_built:
        return Recipes(current, known, kept=tuple(others))
    agreed = before.current == current
    kept, retired = (tuple(n for n in names if agreed and n in others) for names in (before.kept, before.retired))
    for name in others:
        built = int((history.where("recipe", name) & history.where("outcome", BUILT)).sum())
        if built and name not in kept + retired:
            raise Refused(
                f"{built:,} items here were built with other settings or code: "
                f"{'; '.join(differences(known[name], recipe))}. Add --overwrite to rebuild what that affects, "
                "or --keep-built to keep them in a mixed dataset, or use another --out-dir."
            )
    return Recipes(current, known, kept, retired)


def count_dropped(history: History, gone: NDArray[np.bool_], options: Options) -> int:
    """How many built items lose their rows. `gone` marks entries that are unlisted, or whose file is missing."""
    built = history.where("outcome", BUILT)
    if not (built & gone).any():
        return 0
    keys = history.entries["key"]
    dropped, total = pc.unique(keys.filter(built & gone)), len(pc.unique(keys.filter(built)))
    if len(dropped) > _DROP_SHARE * total and not options.allow_drop:
        raise Refused(
            f"this would drop {len(dropped):,} of the {total:,} built items, which are no longer among the inputs "
            f'(the first is "{dropped[0].as_py()}"). Check the input paths and --limit, or add --allow-drop.'
        )
    return len(dropped)
