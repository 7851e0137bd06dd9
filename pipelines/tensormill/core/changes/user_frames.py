"""Show where an error happened in the user's own code, without the engine's frames around it."""

import os
import traceback
from traceback import FrameSummary

from tensormill.core.changes.user_modules import is_installed

_ENGINE = ("tensormill", "tensormill_cluster")
_MOST_FRAMES, _LAST_FRAMES = 12, 3


def user_traceback(error: BaseException) -> str:
    """A traceback of the user's frames, or of the last few if none is theirs, that ends with the error's own line.

    An error that was raised `from` another is shown after that one, if the user's code had a part in it.
    """
    shown = [one for one in reversed(_causes(error)) if _users_frames(one)] or [error]
    texts = []
    for one in shown:
        frames = _users_frames(one)[-_MOST_FRAMES:] or traceback.extract_tb(one.__traceback__)[-_LAST_FRAMES:]
        lines = ["Traceback (most recent call last):\n", *traceback.format_list(frames)] if frames else []
        texts.append("".join([*lines, *traceback.format_exception_only(one)]))
    return "\nThat led to:\n".join(texts).rstrip()


def user_place(error: BaseException) -> str | None:
    """The user's innermost frame, as in "my.py, line 12, in load", or None if no frame is theirs."""
    for one in _causes(error):
        if isinstance(one, SyntaxError) and (one.filename or "").endswith(".py") and one.lineno:
            return f"{os.path.basename(one.filename or '')}, line {one.lineno}"
        for frame in _users_frames(one)[-1:]:
            inside = "" if frame.name == "<module>" else f", in {frame.name}"
            return f"{os.path.basename(frame.filename)}, line {frame.lineno}{inside}"
    return None


def _causes(error: BaseException) -> list[BaseException]:
    chain = [error]
    while (cause := chain[-1].__cause__) is not None and not any(cause is one for one in chain):
        chain.append(cause)
    return chain


def _users_frames(error: BaseException) -> list[FrameSummary]:
    found = []
    for frame, line in traceback.walk_tb(error.__traceback__):
        path, package = frame.f_code.co_filename, str(frame.f_globals.get("__name__")).partition(".")[0]
        compiled = path.startswith("<frozen") or path.endswith((".pyx", ".pxi", ".pxd"))
        if package not in _ENGINE and not compiled and not is_installed(path):
            found.append(FrameSummary(path, line, frame.f_code.co_name))
    return found
