"""Check that a worker has the driver's versions, can read the inputs and can write the output."""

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
    *("tensormill", "dask", "distributed", "cloudpickle", "msgspec"),  # These affect the messages between processes.
    *("numpy", "pyarrow", "zarr", "h5py", "scipy", "onnxruntime", "pillow", "soundfile"),  # These affect the rows.
)


@dataclass(frozen=True)
class Requirements:
    """What a worker must have. The fields are plain strings, so that another version of Python can read them."""

    versions: dict[str, str]
    inputs: Sequence[str] = ()
    folder: str | None = None

    @classmethod
    def of_driver(cls, inputs: Sequence[Path] = (), folder: Path | None = None) -> Self:
        """Describe this process. An input that the driver cannot read is left out, since no worker is at fault."""
        seen = [str(_sample(path).absolute()) for path in inputs if os.access(path, os.R_OK)]
        return cls(_versions(), seen, str(folder) if folder else None)


def unmet_requirements(needs: Requirements) -> list[str]:
    """Return a message, with its cure, for each requirement that this process does not meet."""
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
    """Pick a file inside a folder, since a node that lacks a file system still has its empty mount point."""
    return next((inside for inside in path.glob("*") if os.access(inside, os.R_OK)), path)


@functools.cache
def _versions() -> dict[str, str]:
    """Return the installed versions. A library under another name, such as onnxruntime-gpu, is left out."""
    versions = {"Python": f"{sys.version_info.major}.{sys.version_info.minor}"}
    for name in _LIBRARIES:
        with contextlib.suppress(importlib.metadata.PackageNotFoundError):
            versions[name] = importlib.metadata.version(name)
    return versions
