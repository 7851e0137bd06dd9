"""Refuse a mistyped path with the names of the files beside it."""

import glob
import os
from pathlib import Path

from tensormill import Refused
from tensormill.toolkit import nearest


def readable_file(path: Path, flag: str) -> Path:
    if "://" in str(path):  # The calls below would fetch the file from its bucket.
        if not path.is_file():
            raise Refused(f"{flag} {path}: no such file. Check the URL.")
        return path
    if os.path.isdir(path):
        raise Refused(f"{flag} {path}: a folder. Give one file.")
    if not os.path.isfile(path):
        beside = sorted(glob.glob("*", root_dir=path.parent))
        alike = [name for name in beside if name.endswith(path.suffix)] or beside
        cure = f"; {nearest(path.name, alike)}" if alike else ". Check the path."
        raise Refused(f"{flag} {path}: no such file{cure}")
    if not os.access(path, os.R_OK):
        raise Refused(f"{flag} {path}: permission denied. Make it readable.")
    return path
