"""Tell when a user's function or class has changed, though it lives in a script, a notebook or a larger file.

Each digest that this process computes is remembered with what went into it, so that a message can name what changed,
and with the digest that release c86af0d gave the same subject, so that what the release stored can be recognised.
"""

import contextlib
import json
import logging
import re
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tensormill.core.changes.description import Description, Skip
from tensormill.core.changes.opened_files import paused
from tensormill.core.changes.released_hash import released_digest, released_file_digest
from tensormill.core.changes.user_code import Bundle
from tensormill.core.changes.user_modules import text_hash

_DIGEST = re.compile(r"(?=([0-9a-f]{16}))")
_SECRET = re.compile(r"key|token|secret|passw|pwd|credential|auth|://[^/]*@|://.*\?", re.IGNORECASE)

Identity = tuple[int, str]


@dataclass(frozen=True)
class Record:
    """`details` maps labels such as "variable SIZE" to a short value, or to "#" and a hash."""

    details: dict[str, str]
    released: str | None
    subjects: frozenset[Identity] = frozenset()


_records: dict[str, Record] = {}
_as_released = ContextVar("as_released", default=False)


def code_digest(subject: Any) -> str:
    """A hash of the subject's own source and of what it uses: the user's other functions and modules, and values.

    Comments, docstrings and layout do not count. Nor do installed libraries, or counters and logs that the code only
    adds to. A value that cannot be compared is named in a warning and left out.
    """
    if _as_released.get():
        return released_digest(subject)
    return _remembered(Description(), subject, _attempt(released_digest, subject))


def digest_without(subject: Any, skip: Skip) -> str:
    """The same, leaving out the variables and functions that `skip` picks."""
    return _remembered(Description(skip), subject, None)


def bundle_digest(bundle: Bundle) -> str:
    """A hash of whole modules, and of the files that they read while they were imported."""
    path = Path(bundle.sources[bundle.name].path)
    if _as_released.get():
        return released_file_digest(path)
    description = Description()
    digest = text_hash(bundle.sources[bundle.name].digest + description.files(bundle.sources, bundle.data))
    _records[digest] = Record(_without_secrets(description.details), _attempt(released_file_digest, path))
    return digest


def _remembered(description: Description, subject: Any, released: str | None) -> str:
    with paused():
        digest = description.digest(subject)
    for name, why in description.incomparable.items():
        logging.getLogger("tensormill").warning(
            "%s cannot be compared with earlier builds, because %s. A change to it will not be seen: name its file "
            "with tensormill.depends(path), or add --force after changing it.",
            *(name, why),
        )
    subjects = frozenset(map(identity, _listed(subject)))
    _records[digest] = Record(_without_secrets(description.details), released, subjects)
    return digest


def _attempt(released: Callable[[Any], str], subject: Any) -> str | None:
    """The release stored nothing for a subject that it could not hash."""
    with contextlib.suppress(Exception), paused():
        return released(subject)
    return None


def _without_secrets(details: dict[str, str]) -> dict[str, str]:
    """Details go into the manifest, which is shared with the dataset, so text that may be a password is hashed."""
    hidden = {k for k, shown in details.items() if _SECRET.search(k + shown) and ("'" in shown or '"' in shown)}
    return {label: "#" + text_hash(shown) if label in hidden else shown for label, shown in details.items()}


def _listed(subject: Any) -> list[Any]:
    members = subject.values() if type(subject) is dict else subject if type(subject) in (list, tuple) else ()
    return [subject, *(one for one in members if callable(one))]


def identity(value: Any) -> Identity:
    """Tells an object from others without keeping it alive. A method is known by its function."""
    value = value.__func__ if type(value).__name__ in ("method", "staticmethod", "classmethod") else value
    return id(value), type(value).__name__


def records_in(value: Any) -> dict[str, Record]:
    """The digests that this process has computed and that occur in this JSON, also inside longer text."""
    return {digest: _records[digest] for digest in digests_in(value) if digest in _records}


def digests_in(value: Any) -> list[str]:
    return _DIGEST.findall(json.dumps(value))


def released_form(made_with: Any) -> Any:
    """This JSON with each code digest replaced by the one that release c86af0d would have computed."""
    text = json.dumps(made_with)
    for digest, record in records_in(made_with).items():
        text = text.replace(digest, record.released or digest)
    return json.loads(text)


@contextlib.contextmanager
def as_released() -> Iterator[None]:
    """Inside this block, digests are those of release c86af0d."""
    token = _as_released.set(True)
    try:
        yield
    finally:
        _as_released.reset(token)


def is_as_released() -> bool:
    return _as_released.get()
