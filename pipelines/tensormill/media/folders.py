"""What the folders of a file's path mean: its label, its split, or nothing."""

import re
from collections import defaultdict
from collections.abc import Collection, Sequence

from tensormill import Refused

COLUMNS, SKIPPED = ("label", "split"), "_"

_SPLIT = re.compile(r"(train(ing|val)?|val(id(ation)?)?|dev(el(opment)?)?|test(ing)?|eval(uation)?|holdout)(set|data)?")
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
_NAMES_SHOWN = 4


def levels_of(folders: str) -> list[str]:
    """The column that each level of folders gives, from the value of --folders."""
    levels = [level.strip() for level in folders.strip("/").split("/")]
    named = [level for level in levels if level != SKIPPED]
    if len(set(named)) < len(named) or not set(named) <= set(COLUMNS):
        raise Refused(
            f"--folders {folders}: say what each level of folders is, such as split/label. "
            f"A level is label, split, or {SKIPPED} to pass over it, and label and split come at most once."
        )
    return levels


def layout_warning(folders: Collection[Sequence[str]]) -> str | None:
    """A warning if the first folder does not look like the label, or another looks like a split.

    `folders` are the distinct folders that hold files, each as the names on its path.
    """
    depth = max(map(len, folders), default=0)
    names = [sorted({path[level] for path in folders if len(path) > level}) for level in range(depth)]
    varied = [level for level in range(depth) if len(names[level]) > 1]
    split = next((level for level in range(depth) if _are_splits(names[level], level + 1 < depth)), None)
    if split is None and depth > 1 and _share_their_folders(folders):
        split = 0
    others = [level for level in varied or range(depth) if level != split]
    label = others[0] if others else split + 1 if split is not None and split + 1 < depth else None
    if split is None and not label:
        return None
    meanings = {level: name for level, name in ((label, "label"), (split, "split")) if level is not None}
    setting = "/".join(meanings.get(level, SKIPPED) for level in range(max(meanings) + 1))
    takes = " and ".join(f"a {name} column from {_some(names[level])}" for level, name in sorted(meanings.items()))
    return (
        f"The labels are the first folders of the paths: {_some(names[0])}. --folders {setting} gives {takes}. "
        "If the labels are right as they are, --folders label silences this warning."
    )


def _are_splits(names: Sequence[str], have_folders: bool) -> bool:
    """One "train" among many names is a class, such as a vehicle."""
    exact = sum(bool(_SPLIT.fullmatch(name.lower())) for name in names)
    alike = sum(any(_SPLIT.fullmatch(word.lower()) for word in _WORD.findall(name)) for name in names)
    return exact > 1 or 2 * alike > len(names) or (have_folders and 2 * alike == len(names))


def _share_their_folders(folders: Collection[Sequence[str]]) -> bool:
    """Whether most folders of the second level recur below several of the first, as classes do below splits."""
    parents = defaultdict(set)
    for path in folders:
        if len(path) > 1:
            parents[path[1]].add(path[0])
    tops = set().union(*parents.values())
    shared = sum(len(above) > max(1, len(tops) / 2) for above in parents.values())
    return shared > 1 and 2 * shared > len(parents)


def _some(names: Sequence[str]) -> str:
    return ", ".join(f"{name:.60}" for name in names[:_NAMES_SHOWN]) + (", ..." if len(names) > _NAMES_SHOWN else "")
