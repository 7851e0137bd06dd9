"""Everything that users may rely on, a line each. To record additions: python tests/released/surface.py"""

import contextlib
import importlib
import inspect
import io
import re
from pathlib import Path

from tensormill.api.registry import BUILT_IN
from tensormill.cli import COMMANDS, run

RECORD = Path(__file__).with_name("surface.txt")
MODULES = ["tensormill", "tensormill.toolkit", "tensormill.tables", "tensormill.sources", "tensormill.inference"]
MODULES += [f"tensormill.{name}" for name in BUILT_IN if name not in ("files", "map", "infer")]
RETURNED = [
    "tensormill.training.dataset.Dataset",
    "tensormill.dataset.status.Summary",
    "tensormill.dataset.manifest.Counts",
    "tensormill.episodes.dataset.Windows",
]
# Users are handed these objects and never make them, and the members named here are for the engine alone.
# Dataset's members are recorded through RETURNED.
INTERNAL = re.compile(
    r"tensormill\.(toolkit\.(StoredDataset|Dataset|Rows|Sample)|tables\.Chunk)\("
    r"|tensormill\.(toolkit\.(StoredDataset\.sequence|Sample\.described|Dataset\.)|tables\.Table\.style)"
    r"|tensormill\.inference\.(?!Model(\(path|$)|Session(\(|$|\.close|\.run\b))"
)
SUBCOMMANDS = {"build": list(BUILT_IN), "init": ["episodes"], "cluster": ["init", "check"]}


def names():
    for module in map(importlib.import_module, MODULES):
        for name in [*module.__all__, *["map"] * (module.__name__ == "tensormill")]:
            lines = described(f"{module.__name__}.{name}", getattr(module, name))
            yield from (line for line in lines if not INTERNAL.match(line))
    for path in RETURNED:
        module, _, name = path.rpartition(".")
        yield from members(name, getattr(importlib.import_module(module), name))


def described(name, value):
    yield name
    with contextlib.suppress(TypeError, ValueError):  # a constant, or a class with a built-in's arguments
        for place, one in enumerate(p for p in inspect.signature(value).parameters.values() if p.name != "self"):
            if one.kind in (one.POSITIONAL_OR_KEYWORD, one.KEYWORD_ONLY):
                yield f"{name}({one.name}{'=' if one.kind == one.KEYWORD_ONLY else f' at {place}'})"
    if inspect.isclass(value):
        yield from members(name, value)


def members(name, cls):
    for base in (base for base in cls.__mro__ if base.__module__.startswith("tensormill")):
        for member in {*vars(base), *inspect.get_annotations(base)}:
            if not member.startswith("_"):
                value = getattr(cls, member, None)
                yield from described(f"{name}.{member}", value if inspect.isroutine(value) else None)


def flags():
    for command in COMMANDS:
        for words in [[command, word] for word in SUBCOMMANDS.get(command, ())] or [[command]]:
            with contextlib.redirect_stdout(io.StringIO()) as text, contextlib.suppress(SystemExit):
                run([*words, "--help"])
            usage = text.getvalue().partition("\n\n")[0]
            yield from (f"tensormill {' '.join(words)} {flag}" for flag in re.findall(r"--[\w-]+", usage))


def current():
    return {*names(), *flags()}


def recorded():
    return set(RECORD.read_text().splitlines()) if RECORD.exists() else set()


if __name__ == "__main__":
    RECORD.write_text("".join(f"{line}\n" for line in sorted(recorded() | current())))
