"""A recipe is what a pipeline's rows are made with: each stage's data settings and code."""

import json
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import xxhash

from tensormill.core.changes.claims import Claims
from tensormill.core.changes.code_hash import (
    as_released,
    bundle_digest,
    code_digest,
    digest_without,
    digests_in,
    is_as_released,
    records_in,
    released_form,
)
from tensormill.core.changes.user_code import bundle_of, read_bundle, target_of
from tensormill.core.changes.user_modules import is_users
from tensormill.core.contract.pipeline import Pipeline, Stage, name_of
from tensormill.core.contract.settings import Setting, as_json, describe, flag_of
from tensormill.dataset.manifest import Recipe
from tensormill.errors import Refused
from tensormill.store import disk

__all__ = [
    "code_details", "compared", "differences", "hash_of", "recipe_of", "released_form", "released_recipe", "stages_of",
    "stale_stages",
]  # fmt: skip

_BY_CONTENT = "content:"
_MOST_NAMED = 5

Details = Mapping[str, Mapping[str, str]]


def hash_of(value: Any) -> str:
    return xxhash.xxh3_64_hexdigest(json.dumps(value, sort_keys=True).encode())


def compared(settings: Any, *names: str) -> dict[str, Any]:
    """These settings for a stage's `made_with`: files and code by their content, and the rest as they are."""
    described = describe(type(settings))
    return {name: _compared(described[name], getattr(settings, name)) for name in names}


def stages_of(pipeline: Pipeline, attributes: dict[str, Any]) -> list[Stage]:
    """`attributes` are those that the pipeline had before `check`: a user's own `__init__` sets data too."""
    stages = pipeline.stages()
    own = {name: value for name, value in attributes.items() if name != "settings"}
    if stages is None:
        return [Stage(name_of(pipeline), _made_with(pipeline, own))]
    stages = list(stages)
    shared = {} if is_as_released() else _unclaimed(pipeline, own, stages)
    return [replace(stage, made_with=shared | dict(stage.made_with)) for stage in stages]


def _data_settings(pipeline: Pipeline) -> list[str]:
    return [name for name, expected in describe(pipeline.Settings).items() if expected.kind in ("data", "code")]


def _made_with(pipeline: Pipeline, attributes: dict[str, Any]) -> dict[str, Any]:
    cls = type(pipeline)
    made_with = compared(pipeline.settings, *_data_settings(pipeline)) | {"(version)": cls.version}
    if is_users(cls.__module__):
        bundle = bundle_of(cls.__module__)
        made_with["(code)"] = _BY_CONTENT + (bundle_digest(bundle) if bundle else code_digest(cls))
        made_with |= {f"(attribute {name})": _BY_CONTENT + code_digest(value) for name, value in attributes.items()}
    return made_with


def _unclaimed(pipeline: Pipeline, attributes: dict[str, Any], stages: list[Stage]) -> dict[str, Any]:
    """The settings, version and code that no stage names, and that therefore count for every stage."""
    cls = type(pipeline)
    built_in = next(base for base in cls.__mro__ if base.__module__.startswith("tensormill."))
    if cls is built_in:
        return {}
    claims = Claims(pipeline, stages)
    decided = describe(built_in.Settings) if built_in.stages is not Pipeline.stages else {}  # type: ignore[attr-defined]
    names = [name for name in _data_settings(pipeline) if name not in decided]
    shared = compared(
        pipeline.settings, *(n for n in names if not claims.has_setting(n, getattr(pipeline.settings, n)))
    )
    if not claims.has_variable("version", cls.version):
        shared["(version)"] = cls.version
    if is_users(cls.__module__):
        shared["(pipeline's code)"] = _BY_CONTENT + digest_without(cls, claims.leaves_out)
        for name, value in attributes.items():
            if not claims.has_setting(name, value):
                shared[f"(attribute {name})"] = _BY_CONTENT + code_digest(value)
    return shared


def released_recipe(pipeline: Pipeline, attributes: dict[str, Any]) -> Recipe:
    """The recipe that release c86af0d would have computed for this pipeline now. The arguments are `stages_of`'s."""
    with as_released():
        stages = stages_of(pipeline, attributes)
    # The pipeline may hold digests that it computed earlier, in `check` or when its module was imported.
    made_with = [released_form({name: as_json(value) for name, value in one.made_with.items()}) for one in stages]
    return recipe_of([replace(stage, made_with=own) for stage, own in zip(stages, made_with, strict=True)])


def code_details(recipe: Recipe) -> dict[str, dict[str, str]]:
    """For each code digest in a recipe, the functions, variables and files in it, with hashes or short values."""
    return {digest: record.details for digest, record in records_in(recipe).items() if record.details}


def recipe_of(stages: list[Stage]) -> Recipe:
    """Settings that are None are left out, so that a pipeline can gain one without making its datasets stale."""
    recipe: Recipe = {}
    for stage in stages:
        own = {name: as_json(value) for name, value in stage.made_with.items() if value is not None}
        recipe[stage.name] = own | {f"(stage {name})": _BY_CONTENT + hash_of(recipe[name]) for name in stage.after}
    return recipe


def stale_stages(old: Recipe, new: Recipe) -> frozenset[str]:
    return frozenset(name for name in new if hash_of(old.get(name)) != hash_of(new[name]))


def differences(old: Recipe, new: Recipe, details: Details | None = None) -> list[str]:
    """What changed, in words. `details` holds the `code_details` of both recipes, as far as they are known."""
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
                named = list(_named_changes(before, after, details or {}))
                if len(named) > _MOST_NAMED:
                    named[_MOST_NAMED:] = [f"and {len(named) - _MOST_NAMED} more"]
                if named:
                    found.append(f"{label} changed ({', '.join(named)})")
                elif _BY_CONTENT in f"{before}{after}":
                    found.append(f"{label} changed")
                else:
                    found.append(f"{label} was {before!r} and is {after!r}")
    return found


def _named_changes(before: Any, after: Any, details: Details) -> Iterator[str]:
    old, new = ({k: v for d in digests_in(one) for k, v in details.get(d, {}).items()} for one in (before, after))
    if not old or not new:
        return
    changed = [label for label in new if label in old and old[label] != new[label]]
    for label in changed:
        if any(other.startswith(f"{label}.") for other in changed):
            continue  # the attribute that changed says more
        hashed = old[label].startswith("#") or new[label].startswith("#")
        yield label if hashed else f"{label} was {old[label]} and is {new[label]}"
    yield from (f"{label} is new" for label in new if label not in old)
    yield from (f"{label} is gone" for label in old if label not in new)


def _compared(expected: Setting, value: Any) -> Any:
    if isinstance(value, list | tuple):
        return [_compared(expected, one) for one in value]
    if isinstance(value, Path):
        return _BY_CONTENT + _content(expected, value)
    if expected.kind == "code" and isinstance(value, str):
        for path, name in ((Path(value), ""), (Path(value.rpartition(":")[0]), value.rpartition(":")[2])):
            if (path := path.expanduser()).is_file():
                bundle = read_bundle(path) if path.suffix == ".py" else None
                return f"{_BY_CONTENT}{bundle_digest(bundle) if bundle else _content(expected, path)}:{name}"
        module, _, name = value.rpartition(":")
        if module and isinstance(target_of(module), str) and not is_as_released() and (bundle := read_bundle(module)):
            return f"{_BY_CONTENT}{bundle_digest(bundle)}:{name}"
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
