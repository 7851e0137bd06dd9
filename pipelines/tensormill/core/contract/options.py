"""The settings that every build takes, whatever its pipeline."""

from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar, Literal

from tensormill.core.contract.settings import Keys, describe, setting


@dataclass(frozen=True)
class RunOptions:
    """Where work runs, and how much is said about it. Commands that only export or read take these too."""

    workers: int | None = setting(
        None, kind="run", minimum=1, help="worker processes (default: the usable cores, or the profile's workers)"
    )
    cores_per_worker: int | None = setting(
        None, kind="run", minimum=1, help="for each worker's thread pools (default: 1, or the profile's)"
    )
    cluster: str = setting(
        "local", kind="run", metavar="local|PROFILE.toml|ADDRESS|scheduler.json", help="where the workers run"
    )
    memory_limit: str | None = setting(
        None, kind="run", metavar="SIZE", help="of each worker, such as 4GB (default: an even share, or the profile's)"
    )
    dashboard_address: str | None = setting(
        None,
        kind="run",
        metavar="HOST:PORT",
        help="of the Dask dashboard (default: 127.0.0.1:8787, or a free port)",
    )
    performance_report: Path | None = setting(
        None, kind="run", metavar="FILE", help="save Dask's performance report, as HTML"
    )
    log_level: Literal["debug", "info", "warning", "error"] = setting(
        "info", kind="run", help="debug adds Dask's own logs; warning hides progress"
    )


@dataclass(frozen=True)
class ShardOptions:
    """How the webdataset and huggingface exports are cut. An export keeps each of these until it is given again."""

    split: tuple[str, ...] = setting(
        (), kind="export", metavar="NAME=FRACTION", help="split the shards, as in train=0.9,test=0.1; or none"
    )
    split_by: str | None = setting(
        None, kind="export", metavar="COLUMN", help="rows that share its value stay together (default: their group)"
    )
    split_seed: int | None = setting(None, kind="export", minimum=0, help="of the split (default: 0)")
    shard_size: str | None = setting(
        None, kind="export", metavar="SIZE", help="of an average shard's rows, before compression (default: 256MB)"
    )
    image_fields: tuple[str, ...] | None = setting(
        None,
        kind="export",
        metavar="NAME",
        help="arrays that the shards hold as images; or none, or auto (the default)",
    )


@dataclass(frozen=True)
class ExportOptions(ShardOptions, RunOptions):
    """What `tensormill export` takes."""


@dataclass(frozen=True)
class Options(ExportOptions):
    export: tuple[str, ...] | None = setting(
        None,
        kind="export",
        metavar="NAME",
        help="exports to write, such as npz,hdf5, or none (default: the usual)",
    )
    limit: int = setting(0, kind="selection", minimum=0, help="build only the first N items; 0 means all")
    item_timeout: float = setting(
        3600.0,
        kind="run",
        minimum=0,
        metavar="SECONDS",
        help="an item that takes longer fails; 0 means no limit",
    )
    max_failures_in_a_row: int = setting(
        50, kind="run", minimum=0, help="stop after this many unexpected errors of one kind; 0 means never"
    )
    outage_retries: int = setting(
        4, kind="run", minimum=0, help="tries after a storage or engine outage, 1, 2, 4, ... seconds apart"
    )
    retry_failed: bool = setting(False, kind="run", help="try failed items again")
    overwrite: bool = setting(
        False,
        kind="run",
        help="rebuild what changed settings or code affect, and replace files that are not ours",
    )
    keep_built: bool = setting(
        False,
        kind="run",
        help="after settings or code changed, keep what is built and mark the dataset as mixed",
    )
    allow_drop: bool = setting(
        False, kind="run", help="allow more than a tenth of the built items to go, or all of them to lose their rows"
    )
    force: Keys = setting(False, kind="run", metavar="KEY", help="compute these items again, or all, whatever is known")
    debug: Keys = setting(
        False,
        kind="run",
        metavar="KEY",
        help="run this item, or the first, in this process, print its rows and write nothing",
    )
    depends: tuple[Path, ...] = setting(
        (), kind="run", help="files or folders that the rows depend on, and that Python does not see being opened"
    )
    keep_versions: int | None = setting(
        None, kind="run", minimum=0, help="how many versions before the current one are kept (default: as before, or 2)"
    )
    checksum: bool = setting(False, kind="run", help="hash every input, even if its size and mtime are unchanged")
    notify: tuple[str, ...] = setting((), kind="run", metavar="URL", help="apprise URLs for progress and the end")
    notify_interval: float = setting(
        1800.0, kind="run", minimum=0, metavar="SECONDS", help="between progress notifications; 0 means none"
    )

    batch_limit: ClassVar[int | None] = None
    """In place of the pipeline's `batch_size`. It has no flag; `check_pipeline` sets it in a subclass."""


ADDED_LATER = frozenset({"force", "debug", "depends", "keep_versions", "cores_per_worker", *describe(ShardOptions)})
"""Options that came after the first release. A pipeline's own setting of such a name wins over them."""
