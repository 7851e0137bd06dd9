"""The ways in which a build, or one item of it, does not go through."""

import difflib
from collections.abc import Iterable, Mapping
from typing import Any


class Refused(ValueError):
    """Bad input, found before any work. The message names the place and the cure (exit 2)."""


class Unfinished(RuntimeError):
    """The build stopped early. The same command resumes it (exit 1)."""


class Outage(RuntimeError):
    """Storage or an engine is unavailable. No item is at fault: the work is retried, then the build stops.

    A `lasting` one, such as a program that is not installed, stops the build at once.
    """

    def __init__(self, message: str = "", *, lasting: bool = False) -> None:
        super().__init__(message)
        self.lasting = lasting


class Skip(Exception):
    """Raised or returned for an item that a named rule leaves out. `note` is JSON kept in the ledger."""

    def __init__(self, reason: str, detail: str = "", note: Mapping[str, Any] | None = None) -> None:
        super().__init__(reason)
        self.reason, self.detail, self.note = reason, detail, note


class ItemError(Exception):
    """Raised or returned for an item that is known to be bad.

    It fails that item as any exception does, but is expected, so a run of them does not stop the build.
    """

    def __init__(self, reason: str, detail: str = "", note: Mapping[str, Any] | None = None) -> None:
        super().__init__(reason)
        self.reason, self.detail, self.note = reason, detail, note


def nearest(name: str, known: Iterable[str], *, most: int = 12) -> str:
    """The end of a message about an unknown name: the closest known names, or else a list of them."""
    names = list(known)
    folded = {candidate.casefold(): candidate for candidate in names}
    close = difflib.get_close_matches(name.casefold(), folded, n=3)
    if close:
        return "did you mean " + " or ".join(f'"{folded[match]}"' for match in close) + "?"
    if not names:
        return "there are none"
    return "known: " + ", ".join(names[:most]) + (", ..." if len(names) > most else "")
