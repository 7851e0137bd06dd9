"""tensormill build PIPELINE --out-dir OUT ..."""

import contextlib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tensormill.api.registry import BUILT_IN, find_pipeline
from tensormill.cli import FINISHED, REFUSED, SOME_FAILED
from tensormill.cli.parser import Parser, print_json, stdout_kept_clean
from tensormill.core.contract.options import Options
from tensormill.core.contract.settings import Setting, convert, describe
from tensormill.errors import Refused, nearest
from tensormill.store.bucket_path import path_of
from tensormill.text import harmless, in_bytes, in_time

if TYPE_CHECKING:
    from tensormill.core.driver.dry_run import Estimate


def run(arguments: Sequence[str]) -> int:
    if not arguments or arguments[0].startswith("-"):
        listed = "\n".join(f"  {name:<14}{summary}" for name, summary in BUILT_IN.items())
        print(f"usage: tensormill build PIPELINE --out-dir OUT [--help] ...\n\npipelines:\n{listed}")
        print("  file.py:Name  a pipeline of your own (or the name of an installed one)")
        return FINISHED if {"-h", "--help"} & set(arguments) else REFUSED
    with stdout_kept_clean():
        cls = find_pipeline(arguments[0])
    from tensormill.api.building import build, configure, own_settings

    own_settings(cls)
    parser = make_parser(arguments[0], cls)
    given = parser.read(arguments[1:])
    as_json, dry, config = given.pop("json"), given.pop("dry_run"), given.pop("config")
    settings = (_read_recipe(config, describe(Options) | describe(cls.Settings)) if config else {}) | given
    if (answer := cls.answer(settings)) is not None:
        print(harmless(answer))
        return FINISHED
    if debugging := settings.get("debug") and "debug" not in describe(cls.Settings):
        settings.setdefault(
            "out_dir", "out"
        )  # Nothing is written, but a pipeline's earlier stages are read from there.
    if not (out_dir := given.get("out_dir") or settings.get("out_dir")):
        parser.error("--out-dir is required")
    del settings["out_dir"]
    if dry:
        from tensormill.core.driver.dry_run import dry_run

        with stdout_kept_clean():
            pipeline, options = configure(cls, settings)
            estimate = dry_run(pipeline, path_of(out_dir).expanduser(), options)
        print_json(estimate) if as_json else print(harmless(_described(estimate)))
        return FINISHED
    with contextlib.nullcontext() if debugging and not as_json else stdout_kept_clean():
        summary = build(cls, path_of(out_dir).expanduser(), **settings)
    if as_json:
        print_json(summary)
    return SOME_FAILED if summary.items.failed else FINISHED


def make_parser(name: str, cls: Any) -> Parser:
    parser = Parser(f"build {name}", (cls.__doc__ or name).splitlines()[0])
    parser.add_settings("the output", [Setting("out_dir", Path, False, None, help="for the dataset and its exports")])
    parser.add_argument("--config", type=Path, metavar="RECIPE.toml", help="settings by name; flags win over them")
    parser.add_argument("--dry-run", action="store_true", help="say what would be built, how large and how soon")
    parser.add_json()
    parser.add_settings("the pipeline", describe(cls.Settings).values())
    own = describe(cls.Settings)
    parser.add_settings("every build", (one for name, one in describe(Options).items() if name not in own))
    return parser


def _read_recipe(path: Path, described: Mapping[str, Setting]) -> dict[str, Any]:
    """Paths in a recipe are read as flags are, from the current folder."""
    from tensormill.tables.documents import read_document

    known = {**described, "out_dir": Setting("out_dir", Path, False, None)}
    settings = {}
    for key, value in read_document(path).items():
        name = str(key).replace("-", "_")
        if name not in known:
            raise Refused(f'{path}: "{key}" is not a setting; {nearest(name, known)}')
        try:
            settings[name] = convert(known[name], value)
        except Refused as error:
            raise Refused(f"{path}: {str(error).replace(known[name].flag, key, 1)}") from None
    return settings


def _described(estimate: "Estimate") -> str:
    items = estimate.items
    lines = [f"{estimate.pipeline}: {items.total:,} items, of which {items.built:,} would be built."]
    lines += [f"  {count:,} {reason}" for reason, count in estimate.reasons.items()]
    lines.append(f"Staying: {items.reused:,} built, {items.skipped:,} skipped, {items.failed:,} failed.")
    if estimate.dropped:
        lines.append(f"Going: {estimate.dropped:,} built items that are no longer among the inputs.")
    lines.append(f"Exports: {', '.join(estimate.exports) or 'none'}.")
    if items.built:
        free = "" if estimate.free_bytes is None else f" ({in_bytes(estimate.free_bytes)} free)"
        lines.append(
            f"From {estimate.trial.total} trial items: about {in_bytes(estimate.bytes)} in {estimate.files:,} files"
            f"{free}, and {in_time(estimate.seconds)} on {estimate.workers} "
            "workers before exports."
        )
    return "\n".join([*lines, *(f"Warning: {warning}" for warning in estimate.warnings)])
