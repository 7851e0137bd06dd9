"""A recipe is what a pipeline's rows are made with: each stage's data settings and code."""

import json
from pathlib import Path
from typing import Any

import xxhash

from tensormill.core.changes.code_hash import code_digest
from tensormill.core.changes.user_code import bundle_of, is_users, read_bundle
from tensormill.core.contract.pipeline import Pipeline, Stage, name_of
from tensormill.core.contract.settings import Setting, as_json, describe, flag_of
from tensormill.dataset.manifest import Recipe
from tensormill.errors import Refused
from tensormill.store import disk

_BY_CONTENT = "content:"


def hash_of(value: Any) -> str:
    return xxhash.xxh3_64_hexdigest(json.dumps(value, sort_keys=True).encode())


def compared(settings: Any, *names: str) -> dict[str, Any]:
    """These settings for a stage's `made_with`: files and code by their content, and the rest as they are."""
    described = describe(type(settings))
    return {name: _compared(described[name], getattr(settings, name)) for name in names}


def stages_of(pipeline: Pipeline, attributes: dict[str, Any]) -> list[Stage]:
    """`attributes` are those that the pipeline had before `check`: a user's own `__init__` sets data too."""
    stages = pipeline.stages()
    if stages is not None:
        return list(stages)
    names = [name for name, expected in describe(pipeline.Settings).items() if expected.kind in ("data", "code")]
    made_with = compared(pipeline.settings, *names)
    cls = type(pipeline)
    made_with["(version)"] = cls.version
    if is_users(cls.__module__):
        bundle = bundle_of(cls.__module__)
        made_with["(code)"] = _BY_CONTENT + (bundle.digest if bundle else code_digest(cls))
        own = {name: value for name, value in attributes.items() if name != "settings"}
        made_with |= {f"(attribute {name})": _BY_CONTENT + code_digest(value) for name, value in own.items()}
    return [Stage(name_of(pipeline), made_with)]


def recipe_of(stages: list[Stage]) -> Recipe:
    """Settings that are None are left out, so that a pipeline can gain one without making its datasets stale."""
    recipe: Recipe = {}
    for stage in stages:
        own = {name: as_json(value) for name, value in stage.made_with.items() if value is not None}
        recipe[stage.name] = own | {f"(stage {name})": _BY_CONTENT + hash_of(recipe[name]) for name in stage.after}
    return recipe


def stale_stages(old: Recipe, new: Recipe) -> frozenset[str]:
    return frozenset(name for name in new if hash_of(old.get(name)) != hash_of(new[name]))


def differences(old: Recipe, new: Recipe) -> list[str]:
    """What changed, in words."""
    found = [f'stage "{name}" is gone' for name in old if name not in new]
    for stage, settings in new.items():
        if stage not in old:
            found.append(f'stage "{stage}" is new')
            continue
        for name in sorted(settings.keys() | old[stage].keys()):
            before, after = old[stage].get(name), settings.get(name)
            if hash_of(before) != hash_of(after):
                label = name.strip("()") if name.startswith("(") else flag_of(name)
                label = f"{label} of {stage}" if len(new) > 1 or name.startswith("(") else label
                hashed = _BY_CONTENT in f"{before}{after}"
                found.append(f"{label} changed" if hashed else f"{label} was {before!r} and is {after!r}")
    return found


def _compared(expected: Setting, value: Any) -> Any:
    if isinstance(value, list | tuple):
        return [_compared(expected, one) for one in value]
    if isinstance(value, Path):
        return _BY_CONTENT + _content(expected, value)
    if expected.kind == "code" and isinstance(value, str):
        for path, name in ((Path(value), ""), (Path(value.rpartition(":")[0]), value.rpartition(":")[2])):
            if (path := path.expanduser()).is_file():
                digest = read_bundle(path).digest if path.suffix == ".py" else _content(expected, path)
                return f"{_BY_CONTENT}{digest}:{name}"
    if value is None or isinstance(value, bool | int | float | str):
        return value
    return _BY_CONTENT + code_digest(value)


def _content(expected: Setting, path: Path) -> str:
    try:
        return disk.inspect(path).checksum
    except IsADirectoryError:
        raise Refused(
            f'{expected.flag} {path}: a folder, not a file. (A folder of inputs is a setting of kind="selection".)'
        ) from None
    except OSError as error:
        raise Refused(f"{expected.flag} {path}: {error.strerror}. Check the path.") from None
