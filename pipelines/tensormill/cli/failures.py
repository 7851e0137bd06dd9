"""tensormill failures OUT [--skipped]"""

import textwrap
from collections.abc import Sequence

from tensormill.cli import FINISHED
from tensormill.cli.parser import Parser, print_json
from tensormill.dataset.ledger import FAILED, SKIPPED
from tensormill.dataset.manifest import dataset_store
from tensormill.dataset.status import failures
from tensormill.text import harmless


def run(arguments: Sequence[str]) -> int:
    parser = Parser("failures")
    parser.add_dataset()
    parser.add_argument("--skipped", action="store_true", help="list the skipped items instead")
    parser.add_argument("--verbose", action="store_true", help="add each one's traceback or details")
    given = parser.read(arguments)
    outcome = SKIPPED if given["skipped"] else FAILED
    found = failures(dataset_store(given["out_dir"]), outcome)
    if given["json"]:
        print_json(found)
        return FINISHED
    for item in found:
        print(harmless(f"{item['key']}: {item['reason']}"))
        for more in (item.get("traceback"), item.get("detail"), item["note"]) if given["verbose"] else ():
            if more:
                print(harmless(textwrap.indent(str(more).rstrip(), "    ")))
    if not found:
        print(f"No item is {outcome}.")
    return FINISHED
