"""tensormill export OUT --to NAME"""

import contextlib
from collections.abc import Sequence
from pathlib import Path

from tensormill.api.registry import installed_pipeline
from tensormill.cli import FINISHED
from tensormill.cli.parser import Parser, print_json, stdout_kept_clean
from tensormill.core.contract.options import RunOptions, ShardOptions
from tensormill.core.contract.settings import Setting, describe
from tensormill.errors import Refused


def run(arguments: Sequence[str]) -> int:
    parser = Parser("export")
    parser.add_dataset()
    parser.add_argument(
        "--to",
        required=True,
        action="append",
        metavar="NAME",
        help="huggingface, webdataset, npz, hdf5, parquet, zarr, or one that the pipeline or a package adds; "
        "commas give several",
    )
    parser.add_argument("--overwrite", action="store_true", help="replace files that tensormill did not make")
    own = {one.name: one for one in _export_settings(arguments)}
    parser.add_settings("the pipeline", own.values())
    parser.add_settings("shards", (one for name, one in describe(ShardOptions).items() if name not in own))
    parser.add_settings("where it runs", describe(RunOptions).values())
    given = parser.read(arguments)
    as_json = given.pop("json")
    from tensormill.api.building import export

    with stdout_kept_clean():
        summary = export(**given)
    if as_json:
        print_json(summary)
    else:
        print(f"{given['out_dir']}: up to date: {', '.join(summary.exports) or 'no exports'}.")
    return FINISHED


def _export_settings(arguments: Sequence[str]) -> list[Setting]:
    """Those of the pipeline that built the dataset named among the arguments."""
    for argument in arguments:
        with contextlib.suppress(Refused, OSError):
            if (Path(argument) / "dataset").is_dir():
                from tensormill.dataset.manifest import dataset_store, require_manifest

                cls = installed_pipeline(require_manifest(dataset_store(argument)).pipeline)
                return [one for one in describe(cls.Settings).values() if one.kind == "export"] if cls else []
    return []
