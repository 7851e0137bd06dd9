"""What each dataset is made with, so that a change redoes only what it affects."""

import hashlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import xxhash

from tensormill import Stage, code_digest
from tensormill.simulate.generators import Generator
from tensormill.simulate.parameters import Parameter
from tensormill.simulate.plan import Plan

DESIGN = "the design"

_BY_CONTENT = "content:"  # the engine then says that it changed, and does not print it
_HYPERCUBE_SIZE = "(a Latin hypercube cannot be extended, since every point depends on its size; --num-samples)"


def stage_name(dataset: str) -> str:
    return f"generator {dataset}"


def stages_up_to(round_number: int, plan: Plan, design: str, version: int) -> list[Stage]:
    """Those of earlier rounds have no fields here, but a change to them must still be asked for."""
    inputs = () if round_number else tuple(parameter.name for parameter in plan.inputs)
    stages = [Stage(DESIGN, _design_made_with(plan, design) | {"(version)": version}, inputs)]
    made: set[str] = set()
    for number, passed in enumerate(plan.rounds[: round_number + 1]):
        for generator in passed.each if number == round_number else (*passed.each, *passed.whole):
            columns = plan.datasets[generator.dataset] if number == round_number else ()
            after = {stage_name(name) if name in made else DESIGN: None for name in generator.depends}
            fields = tuple(parameter.name for parameter in columns)
            stages.append(Stage(stage_name(generator.dataset), made_with(generator, plan), fields, tuple(after)))
            made.add(generator.dataset)
    return stages


def made_with(generator: Generator, plan: Plan) -> dict[str, Any]:
    files = sorted(_checksum(path) + path.name for path in generator.files)
    declared: list[Any] = [generator.depends, generator.per, generator.engine and generator.engine.made_with()]
    declared += [sorted(generator.shapes.items())] if generator.shapes else []
    return {
        "seed": plan.seed,
        "(code)": _digest([generator.function, declared]),
        "(a file)": _digest(files),
        "(a column)": _digest(_described(plan.datasets[generator.dataset])),
    }


def _design_made_with(plan: Plan, design: str) -> dict[str, Any]:
    """Roles, weights and attributes are left out: they change no value."""
    random = bool(plan.design.random)
    order = [(parameter.dataset, parameter.name) for parameter in plan.inputs]
    return {
        "seed": plan.seed if random else None,
        "design": design if random else None,
        _HYPERCUBE_SIZE: plan.num_samples if random and design == "lhs" else None,
        "(a parameter)": _digest([_described(plan.design.parameters), order]),
    }


def _described(parameters: Sequence[Parameter]) -> list[tuple[Any, ...]]:
    return [(one.dataset, one.name, one.min, one.max, one.distribution, one.steps) for one in parameters]


def _digest(subject: Any) -> str:
    return _BY_CONTENT + code_digest(subject)


def _checksum(path: Path) -> str:
    with open(path, "rb") as file:
        return hashlib.file_digest(file, xxhash.xxh3_64).hexdigest()
