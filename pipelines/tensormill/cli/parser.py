"""Flags made from settings classes, and JSON for stdout."""

import argparse
import contextlib
import json
import os
import sys
import typing
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import MISSING, asdict, is_dataclass
from pathlib import Path
from typing import Any, Literal, NoReturn

from tensormill.cli import COMMANDS
from tensormill.core.contract.settings import Keys, Setting
from tensormill.errors import Refused, nearest
from tensormill.store.bucket_path import path_of


class _AllOrKeys(argparse.Action):
    """The flag alone means all items."""

    def __call__(self, parser: Any, namespace: argparse.Namespace, values: Any, option: str | None = None) -> None:
        earlier = getattr(namespace, self.dest, ())
        setattr(namespace, self.dest, True if earlier is True or not values else (*earlier, *values))


class Parser(argparse.ArgumentParser):
    """Its errors are refusals. Settings that were not given stay out of the result, so a recipe can give them."""

    def __init__(self, command: str, description: str | None = None) -> None:
        summary = description or COMMANDS[command.split()[0]]
        self._flags: list[str] = []
        self._takes_dataset = False
        super().__init__(f"tensormill {command}", description=summary.replace("%", "%%"), allow_abbrev=False)

    def add_argument(self, *names: str, **how: Any) -> argparse.Action:
        """Remember each flag for `read`, since argparse has no public list of them."""
        action = super().add_argument(*names, **how)
        self._flags += action.option_strings
        return action

    def error(self, message: str) -> NoReturn:
        raise Refused(f"{message} (see {self.prog} --help)")

    def add_dataset(self) -> None:
        self._takes_dataset = True
        self.add_argument("out_dir", metavar="OUT", help="the folder or URL that was a build's --out-dir")
        self.add_json()

    def add_json(self) -> None:
        self.add_argument("--json", action="store_true", help="print the result as JSON on stdout")

    def add_settings(self, title: str, settings: Iterable[Setting]) -> None:
        group = self.add_argument_group(title)
        for setting in settings:
            how: dict[str, Any] = {"metavar": setting.metavar or _metavar(setting)}
            if setting.type is bool:
                how = {
                    "action": argparse.BooleanOptionalAction
                    if setting.kind != "run" or setting.default
                    else "store_true"
                }
            elif setting.type == Keys:
                how |= {"action": _AllOrKeys, "nargs": "*"}
            elif setting.many:
                how |= {"action": "extend", "nargs": "+"}
            action = group.add_argument(setting.flag, default=argparse.SUPPRESS, help=_help(setting), **how)
            self._flags += action.option_strings

    def read(self, arguments: Sequence[str]) -> dict[str, Any]:
        for argument in arguments:
            if argument.startswith("--") and (flag := argument.partition("=")[0]) not in [*self._flags, "--"]:
                self.error(f"there is no flag {flag}; {nearest(flag, self._flags, most=50)}")
        found, extra = self.parse_known_args(arguments)
        if extra:
            self.error(f'"{extra[0]}" belongs to no flag. If it came from a glob, put the glob in quotes')
        given = vars(found)
        return given | {"out_dir": path_of(given["out_dir"])} if self._takes_dataset else given


def print_json(value: Any) -> None:
    print(
        json.dumps(
            value,
            default=lambda one: asdict(one) if is_dataclass(one) and not isinstance(one, type) else str(one),
        )
    )


@contextlib.contextmanager
def stdout_kept_clean() -> Iterator[None]:
    """What users' code prints goes to stderr, so that stdout holds our JSON alone."""
    sys.stdout.flush()
    saved = os.dup(1)
    os.dup2(2, 1)
    try:
        with contextlib.redirect_stdout(sys.stderr):
            yield
    finally:
        os.dup2(saved, 1)
        os.close(saved)


def _metavar(setting: Setting) -> str:
    if typing.get_origin(setting.type) is Literal:
        return "|".join(map(str, typing.get_args(setting.type)))
    return {int: "N", float: "X", Path: "PATH"}.get(setting.type, "TEXT")


def _help(setting: Setting) -> str:
    unsaid = setting.default is None or setting.default is False or setting.default in ((), "")
    note = " (required)" if setting.default is MISSING else "" if unsaid else f" (default: {setting.default})"
    return (setting.help + note).replace("%", "%%")
