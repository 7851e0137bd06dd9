"""Check the checksums of parts before their rows go anywhere else."""

from collections.abc import Collection
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial

from tensormill.dataset.parts import Part, arrays_path
from tensormill.dataset.stored import StoredDataset
from tensormill.dataset.verify import require_intact
from tensormill.export.contract import Work
from tensormill.store.contract import REQUESTS_AT_ONCE, Store

_MOST_DRIVER_BYTES = 4 << 30


def require_intact_parts(
    stored: StoredDataset, work: Work, only: Collection[str] | None = None, *, arrays: bool = True
) -> None:
    """Raise `Unfinished` if a part is damaged. `only` names the main parts that will be read, if not all will."""
    parts = [("", part) for part in stored.manifest.parts if only is None or part.name in only]
    parts += [(stage.folder, part) for stage in stored.manifest.combined.values() for part in stage.parts]
    if not arrays:
        parts = [(folder, _without_arrays(part)) for folder, part in parts]
    check = partial(_check, stored.store.snapshot())
    if sum(file.size for _, part in parts for file in part.files.values()) > _MOST_DRIVER_BYTES:
        list(work.map("check parts", check, parts))
    else:
        with ThreadPoolExecutor(REQUESTS_AT_ONCE if stored.store.is_remote else 4) as pool:
            list(pool.map(check, parts))


def _without_arrays(part: Part) -> Part:
    group = arrays_path(part.name)
    return replace(part, files={path: stored for path, stored in part.files.items() if not path.startswith(group)})


def _check(store: Store, located: tuple[str, Part]) -> None:
    require_intact(store.at(located[0]) if located[0] else store, located[1])
