"""Whether a worker is fit for a build: the driver's versions, the inputs in sight, and the output writable."""

import contextlib
import functools
import importlib.metadata
import os
import sys
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

_LIBRARIES = (
    *("tensormill", "dask", "distributed", "cloudpickle", "msgspec"),  # these shape messages
    *("numpy", "pyarrow", "zarr", "h5py", "scipy", "onnxruntime", "pillow", "soundfile"),  # and these, rows
)


@dataclass(frozen=True)
class Needs:
    """Plain text throughout, so that another version of Python can read it."""

    versions: dict[str, str]
    inputs: Sequence[str] = ()
    folder: str | None = None

    @classmethod
    def of_driver(cls, inputs: Sequence[Path] = (), folder: Path | None = None) -> Self:
        """An input that the driver cannot read either is its item's fault, and no worker's."""
        seen = [str(_sample(path).absolute()) for path in inputs if os.access(path, os.R_OK)]
        return cls(_versions(), seen, str(folder) if folder else None)


def unmet(needs: Needs) -> list[str]:
    """What this process lacks, each with its cure."""
    found = []
    if differing := [name for name, version in _versions().items() if needs.versions.get(name, version) != version]:
        pairs = ", ".join(f"{name} {_versions()[name]} (the driver has {needs.versions[name]})" for name in differing)
        found.append(f"has {pairs}. Run it with the driver's Python, or install the same versions in {sys.prefix}.")
    if unseen := [path for path in needs.inputs if not os.access(path, os.R_OK)]:
        found.append(f"cannot see the input {unseen[0]}. Put the inputs where every node has them, at the same path.")
    if needs.folder:
        try:
            with tempfile.NamedTemporaryFile(dir=needs.folder):
                pass
        except OSError as error:
            found.append(
                f"cannot write the output, in {needs.folder}: {error.strerror}. "
                "Give an --out-dir that every node can write, at the same path."
            )
    return found


def _sample(path: Path) -> Path:
    """Of a folder, something inside it: a node that lacks a file system still has its empty mount point."""
    return next((inside for inside in path.glob("*") if os.access(inside, os.R_OK)), path)


@functools.cache
def _versions() -> dict[str, str]:
    """A library that goes by another name here, as onnxruntime-gpu does, is left out."""
    versions = {"Python": f"{sys.version_info.major}.{sys.version_info.minor}"}
    for name in _LIBRARIES:
        with contextlib.suppress(importlib.metadata.PackageNotFoundError):
            versions[name] = importlib.metadata.version(name)
    return versions
