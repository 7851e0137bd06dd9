"""Column names and paths as people type them."""

import os
import re
import unicodedata
from pathlib import Path

_SEPARATORS = re.compile(r"[\s_\-]+")


def folded(name: str) -> str:
    """A name without its letter case, spaces, underscores and hyphens, for comparing."""
    return _SEPARATORS.sub("", unicodedata.normalize("NFKC", name).casefold())


def plain_path(text: str) -> str:
    """A path from a table, spelled one way: forward slashes, composed accents, and no leading "./"."""
    return unicodedata.normalize("NFC", text.strip().replace("\\", "/")).removeprefix("./")


def local_path(text: str, base: Path) -> Path:
    """The file that a table's cell names, from the table's folder, even if Windows or macOS wrote the cell.

    If no spelling of it exists, this is the plain one, for the error message.
    """
    plain = plain_path(text)
    for spelling in (text, plain, unicodedata.normalize("NFD", plain)):
        if _is_there(path := base / spelling):
            return path
    return base / plain


def _is_there(path: Path) -> bool:
    """`os.path` would fetch a file that lies in a bucket."""
    return path.exists() if "://" in str(path) else os.path.lexists(path)
