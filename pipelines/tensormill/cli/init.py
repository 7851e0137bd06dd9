"""tensormill init episodes FOLDER --out channels.json [--label COLUMN]"""

import shlex
from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path
from typing import TYPE_CHECKING

from tensormill.cli import FINISHED
from tensormill.cli.parser import Parser, print_json, stdout_kept_clean
from tensormill.core.contract.settings import describe, flag_of, make_settings, setting
from tensormill.core.contract.table_settings import TableSettings
from tensormill.errors import Refused
from tensormill.store.bucket_path import path_of
from tensormill.store.client import require_reachable
from tensormill.store.listings import listings_kept
from tensormill.store.urls import is_url, split_url
from tensormill.text import harmless, printable

if TYPE_CHECKING:
    from tensormill.episodes.draft.choices import Choices


@dataclass(frozen=True)
class InitSettings(TableSettings):
    out: Path = setting(Path("channels.json"), help="the spec to write: .json, .toml or .yaml")
    label: str | None = setting(
        None, metavar="COLUMN", help="the column, TOPIC.FIELD or part of --paths that holds the labels"
    )
    labels: Path | None = setting(None, help="one table of labels for all episodes")
    default_label: str | None = setting(None, metavar="CLASS", help="the class of the time that no label covers")
    topics: tuple[str, ...] = setting(
        (), metavar="TOPIC", help="the topics to take, with commas or *; by default those that vary"
    )
    rate: str | None = setting(None, metavar="HZ", help="the rate of rows that have no time")
    paths: str | None = setting(
        None, metavar="PATTERN", help="how files make episodes: '{subject}/{label}_{stream}.csv'"
    )
    episode_by: str | None = setting(
        None, metavar="COLUMN", help="a column, or HDF5 groups such as 'data/*', that splits files"
    )
    reader: str | None = setting(
        None, metavar="FILE.py:NAME", help="a function from a recording's path to a dict of tables"
    )
    hz: str | None = setting(None, metavar="HZ", help="the grid's rate; by default that of the fastest stream")
    window_s: str | None = setting(None, metavar="SECONDS", help="the windows' length")
    stride_s: str | None = setting(None, metavar="SECONDS", help="the windows' stride; by default half their length")
    limit: int = setting(200, minimum=0, help="read this many episodes, spread over the store; 0 means all")
    overwrite: bool = setting(False, kind="run", help="replace the spec if it exists")


def run(arguments: Sequence[str]) -> int:
    parser = Parser("init")
    parser.add_argument("pipeline", choices=["episodes"])
    parser.add_argument("store", metavar="FOLDER", help="the recordings, in a folder or at a URL")
    parser.add_json()
    parser.add_settings("the draft", describe(InitSettings).values())
    given = parser.read(arguments)
    store, as_json, _ = path_of(given.pop("store")).expanduser(), given.pop("json"), given.pop("pipeline")
    settings = make_settings(InitSettings, given)
    if is_url(settings.out):
        raise Refused(f"--out {settings.out}: the spec is written to a local file. Give its path.")
    if is_url(store):
        require_reachable(*split_url(store))
    if settings.out.is_dir() or (settings.out.exists() and not settings.overwrite):
        raise Refused(f"{settings.out} exists. Give another --out, or add --overwrite to replace a file.")
    from tensormill.episodes.draft.guesses import draft_for
    from tensormill.episodes.draft.writing import spec_text

    settings.out.parent.mkdir(parents=True, exist_ok=True)
    with stdout_kept_clean(), listings_kept():
        spec, guesses = draft_for(store, _choices(settings))
    settings.out.write_text(printable(spec_text(spec, settings.out.suffix)), encoding="utf-8")
    if as_json:
        print_json({"spec": spec, "guesses": guesses})
    else:
        out, reader = str(given.get("out", settings.out)), ["--reader", settings.reader] if settings.reader else []
        build = shlex.join(["tensormill", "build", "episodes", "--store", str(store), "--channels", out, *reader])
        ending = [
            f"Wrote {out}. These are guesses: check them, edit what is wrong, and then run",
            f"  {build} --out-dir OUT",
        ]
        print(harmless("\n".join([*guesses, "", *ending])))
    return FINISHED


def _choices(settings: InitSettings) -> "Choices":
    from tensormill.episodes.draft.choices import Choices
    from tensormill.episodes.spec.paths import PathPattern
    from tensormill.toolkit import load_name

    if paths := PathPattern(settings.paths.removeprefix("./")) if settings.paths else None:
        paths.check()
    return Choices(
        dialect=settings.dialect,
        limit=settings.limit,
        label=settings.label,
        labels=settings.labels,
        default_label=settings.default_label,
        topics=tuple(topic.strip() for listed in settings.topics for topic in listed.split(",") if topic.strip()),
        rate_hz=_number(settings, "rate"),
        paths=paths,
        episode_by=settings.episode_by,
        reader=load_name(settings.reader, "--reader"),
        hz=_number(settings, "hz"),
        window_s=_number(settings, "window_s"),
        stride_s=_number(settings, "stride_s"),
        earlier_classes=_classes_in(settings.out),
        folder=settings.out.parent,
    )


def _classes_in(spec: Path) -> tuple[str, ...]:
    from tensormill.episodes.spec.loading import load_spec

    try:
        return load_spec(spec).classes if spec.is_file() else ()
    except Refused:
        return ()


def _number(settings: InitSettings, name: str) -> Fraction | None:
    from tensormill.episodes.spec.section import Section

    if (text := getattr(settings, name)) is None:
        return None
    return Section("init", {flag_of(name): text}, [flag_of(name)]).number(flag_of(name), 10**30)
