"""Ledgers name their recipes by id. This module says which ids still stand for the pipeline as it is now.

A recipe has two halves. Its settings and code hashes are known before a build. The files that the code opens for all
items, such as a model, are known only afterwards, and are recorded beside it. An id is current if both halves are.
"""

import os
from collections.abc import Iterable, Mapping
from dataclasses import replace

from tensormill.core.changes.input_files import CHANGING, content_of, stamp_of_opened
from tensormill.core.changes.recipe import differences, hash_of
from tensormill.dataset.manifest import OpenedFile, Recipe, Recipes
from tensormill.store.copies import absolute
from tensormill.store.urls import is_url

Opened = dict[str, OpenedFile]


def merged_files(older: Mapping[str, OpenedFile], newer: Mapping[str, OpenedFile]) -> Opened:
    """A file that was seen with two contents under one recipe has no content that could match again."""
    differing = [path for path in older.keys() & newer.keys() if older[path].content != newer[path].content]
    return {**newer, **older} | {path: replace(older[path], stamp=CHANGING, content=CHANGING) for path in differing}


def gathered(latest: Recipes | None, in_ledgers: Iterable[Recipes | None], used: Iterable[str]) -> Recipes:
    """All that is known of the recipes in use. The ledgers know of killed runs, and outlive a lost manifest."""
    found = latest or Recipes("", {})
    known, opened, details, format1 = dict(found.known), dict(found.opened), dict(found.details), list(found.format1)
    for recipes in filter(None, in_ledgers):
        format1 += [name for name in recipes.format1 if name not in known]
        known, details = recipes.known | known, recipes.details | details
        opened |= {name: merged_files(opened.get(name, {}), files) for name, files in recipes.opened.items()}
    unknown = [name for name in used if name not in known]  # only a ledger of format 1 says nothing of its recipes
    known |= {name: {} for name in unknown}
    return replace(found, known=known, opened=opened, details=details, format1=(*format1, *unknown))


def carried_over(recipes: Recipes, as_released: Recipe, now: Recipe) -> Recipes:
    """Compare format 1's recipes once by its code hash, and write each stage that is unchanged in today's terms."""
    known = dict(recipes.known)
    for name in recipes.format1:
        old = known.get(name) or (as_released if name == hash_of(as_released) else {})
        known[name] = {
            stage: now[stage] if hash_of(made_with) == hash_of(as_released.get(stage)) else made_with
            for stage, made_with in old.items()
        }
    return replace(recipes, known=known, format1=())


def changed_files(files: Mapping[str, OpenedFile], *, checksum: bool) -> tuple[list[str], Opened]:
    """The paths of the files that differ now, and all of them with today's stamps where only those do."""
    changed, restamped = [], dict(files)
    for path, was in files.items():
        # After the project has moved or been copied, the code may open either of these.
        places = list(dict.fromkeys(map(absolute, filter(None, (path, was.below_cwd)))))
        places = [place for place in places if is_url(place) or os.path.lexists(place)] or places[:1]
        for place in places:
            if (stamp := stamp_of_opened([place])) != was.stamp or checksum:
                if content_of([place]) != was.content:
                    changed.append(path)
                    break
                restamped[path] = replace(was, stamp=stamp)
    return changed, restamped


def only(recipes: Recipes, ids: Iterable[str]) -> Recipes:
    """What is known of these ids and the current one."""
    names = sorted({*ids, recipes.current})
    known = {name: recipes.known[name] for name in names}
    text = repr(known)
    return Recipes(
        current=recipes.current,
        known=known,
        kept=tuple(name for name in recipes.kept if name in known),
        retired=tuple(name for name in recipes.retired if name in known),
        opened={name: recipes.opened[name] for name in names if recipes.opened.get(name)},
        details={digest: parts for digest, parts in recipes.details.items() if digest in text},
    )


def why_recipes_differ(old: Recipes, old_id: str, new: Recipes, new_id: str) -> list[str]:
    before, after = old.opened.get(old_id, {}), new.opened.get(new_id, {})
    files = [
        f"the file {path} changed" for path in before if path in after and before[path].content != after[path].content
    ]
    return differences(old.known.get(old_id, {}), new.known.get(new_id, {}), old.details | new.details) + files
