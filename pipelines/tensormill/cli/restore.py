"""tensormill restore OUT V"""

from collections.abc import Sequence

from tensormill.cli import FINISHED
from tensormill.cli.parser import Parser, print_json, stdout_kept_clean
from tensormill.core.contract.options import RunOptions
from tensormill.core.contract.settings import describe
from tensormill.text import harmless


def run(arguments: Sequence[str]) -> int:
    parser = Parser("restore")
    parser.add_dataset()
    parser.add_argument("version", metavar="V", help="the number or the tag of a kept version")
    parser.add_argument("--overwrite", action="store_true", help="replace exported files that tensormill did not make")
    parser.add_settings("where the exports are written", describe(RunOptions).values())
    given = parser.read(arguments)
    as_json = given.pop("json")
    from tensormill.api.versioning import restore

    with stdout_kept_clean():
        summary = restore(**given)
    if as_json:
        print_json(summary)
    else:
        print(harmless(f"Restored as version {summary.version}: {summary.rows:,} rows, digest {summary.digest}."))
    return FINISHED
