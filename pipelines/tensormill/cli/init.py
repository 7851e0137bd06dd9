"""tensormill init episodes FOLDER --out channels.json [--label COLUMN]"""

import shlex
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from tensormill.cli import FINISHED
from tensormill.cli.parser import Parser, print_json
from tensormill.core.contract.settings import describe, make_settings, setting
from tensormill.core.contract.table_settings import TableSettings
from tensormill.errors import Refused
from tensormill.text import harmless, printable


@dataclass(frozen=True)
class InitSettings(TableSettings):
    out: Path = setting(Path("channels.json"), help="the spec to write: .json, .toml or .yaml")
    label: str | None = setting(None, metavar="COLUMN", help="the column that holds the labels")
    limit: int = setting(200, minimum=0, help="read this many episodes, spread over the store; 0 means all")
    overwrite: bool = setting(False, kind="run", help="replace the spec if it exists")


def run(arguments: Sequence[str]) -> int:
    parser = Parser("init")
    parser.add_argument("pipeline", choices=["episodes"])
    parser.add_argument("store", type=Path, metavar="FOLDER", help="the recordings")
    parser.add_json()
    parser.add_settings("the draft", describe(InitSettings).values())
    given = parser.read(arguments)
    store, as_json, _ = given.pop("store").expanduser(), given.pop("json"), given.pop("pipeline")
    settings = make_settings(InitSettings, given)
    if settings.out.is_dir() or (settings.out.exists() and not settings.overwrite):
        raise Refused(f"{settings.out} exists. Give another --out, or add --overwrite to replace a file.")
    from tensormill.episodes.draft.guesses import draft_spec
    from tensormill.episodes.draft.store_survey import survey_store
    from tensormill.episodes.draft.writing import spec_text
    from tensormill.episodes.spec.loading import parse_spec

    survey = survey_store(store, settings.label, settings.dialect, settings.limit)
    spec, guesses = draft_spec(survey, settings.label, settings.dialect)
    parse_spec(spec, "the drafted spec")
    settings.out.parent.mkdir(parents=True, exist_ok=True)
    settings.out.write_text(printable(spec_text(spec, settings.out.suffix)), encoding="utf-8")
    if as_json:
        print_json({"spec": spec, "guesses": guesses})
    else:
        out = str(given.get("out", settings.out))
        build = shlex.join(["tensormill", "build", "episodes", "--store", str(store), "--channels", out])
        ending = [
            f"Wrote {out}. These are guesses: check them, edit what is wrong, and then run",
            f"  {build} --out-dir OUT",
        ]
        print(harmless("\n".join([*guesses, "", *ending])))
    return FINISHED
