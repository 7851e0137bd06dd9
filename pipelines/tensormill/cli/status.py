"""tensormill status OUT"""

from collections.abc import Sequence

from tensormill.api.wording import outcome
from tensormill.cli import FINISHED
from tensormill.cli.parser import Parser, print_json
from tensormill.dataset.manifest import dataset_store
from tensormill.dataset.status import status
from tensormill.text import harmless


def run(arguments: Sequence[str]) -> int:
    parser = Parser("status")
    parser.add_dataset()
    given = parser.read(arguments)
    summary = status(dataset_store(given["out_dir"]))
    if given["json"]:
        print_json(summary)
    else:
        print(harmless(f"{summary.pipeline}: {summary.state}. {outcome(summary)}"))
        if summary.exports:
            print(harmless(f"Exports that are up to date: {', '.join(summary.exports)}."))
        if summary.state == "unfinished":
            print("Run the build again to finish it.")
    return FINISHED
