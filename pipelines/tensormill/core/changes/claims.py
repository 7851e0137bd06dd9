"""Decide which of a pipeline's settings, attributes and functions its stages have made their own.

What some stage's `made_with` names is that stage's alone. Everything else counts for every stage.
"""

import contextlib
import json
from collections.abc import Iterator, Mapping, Sequence
from types import FunctionType
from typing import Any

from tensormill.core.changes.code_hash import identity, records_in
from tensormill.core.changes.syntax import words_in
from tensormill.core.contract.pipeline import Pipeline, Stage
from tensormill.core.contract.settings import as_json

# These make no rows. Combiners and exports have a `made_with` of their own.
_OTHER_HOOKS = ("stages", "combiners", "exports", "usual_exports", "remarks", "info", "open", "drawing", "answer")


class Claims:
    def __init__(self, pipeline: Pipeline, stages: Sequence[Stage]) -> None:
        made_with = [{name: as_json(value) for name, value in stage.made_with.items()} for stage in stages]
        self._keys = {name.strip("()-").replace("-", "_") for one in made_with for name in one}
        self._values = set(_values_in(made_with))
        self._subjects = {one for record in records_in(made_with).values() for one in record.subjects}
        classes = type(pipeline).__mro__
        self._hooks = {id(vars(cls)[name]) for cls in classes for name in _OTHER_HOOKS if name in vars(cls)}
        declaring = [vars(cls).get("stages") for cls in classes]
        self._words = {word for one in declaring if isinstance(one, FunctionType) for word in words_in(one.__code__)}
        self._settings = vars(pipeline.Settings).get("__dataclass_fields__", {})

    def has_setting(self, name: str, value: Any) -> bool:
        """Whether a stage has it under its own name, or `stages()` reads it and a stage has its value."""
        return name in self._keys or self.has_variable(name, value)

    def has_variable(self, name: str, value: Any) -> bool:
        if identity(value) in self._subjects and not isinstance(value, int | float | str | None):
            return True
        with contextlib.suppress(TypeError, ValueError):
            return name.rpartition(".")[2] in self._words and json.dumps(value) in self._values
        return False

    def leaves_out(self, name: str, value: Any) -> bool:
        """Whether the hash of the pipeline's class omits this. A setting counts by its value, not its default."""
        is_default = name in self._settings and value is self._settings[name].default
        return is_default or (name in _OTHER_HOOKS and id(value) in self._hooks) or self.has_variable(name, value)


def _values_in(value: Any) -> Iterator[str]:
    yield json.dumps(value)
    for one in value.values() if isinstance(value, Mapping) else value if isinstance(value, list) else ():
        yield from _values_in(one)
