"""tensormill failures OUT [--skipped]"""

import sys
import textwrap
from collections.abc import Sequence
from typing import Any

from tensormill.cli import FINISHED
from tensormill.cli.parser import Parser, print_json
from tensormill.dataset.ledger import FAILED, SKIPPED
from tensormill.dataset.manifest import dataset_store
from tensormill.dataset.reasons import pattern_of
from tensormill.dataset.status import failures
from tensormill.text import harmless

_SHOWN = 5


def run(arguments: Sequence[str]) -> int:
    parser = Parser("failures")
    parser.add_dataset()
    parser.add_argument("--skipped", action="store_true", help="list the skipped items instead")
    parser.add_argument("--verbose", action="store_true", help="add each one's traceback or details")
    parser.add_argument(
        "--all", action="store_true", help="on a terminal, list every item of each group of like reasons"
    )
    given = parser.read(arguments)
    outcome = SKIPPED if given["skipped"] else FAILED
    found = failures(dataset_store(given["out_dir"]), outcome)
    if given["json"]:
        print_json(found)
        return FINISHED
    groups: dict[str, list[dict[str, Any]]] = {}
    for item in found:
        groups.setdefault(pattern_of(item["key"], item["reason"]), []).append(item)
    for group in sorted(groups.values(), key=len, reverse=True):
        if len(group) > 1:
            print(f"{len(group):,} items {'were skipped' if given['skipped'] else 'failed'} for like reasons")
        # A program that reads the list gets every item. A person gets a few of each group, unless they ask.
        shown = group[:_SHOWN] if sys.stdout.isatty() and not given["all"] else group
        for item in shown:
            print(harmless(f"{item['key']}: {item['reason']}"))
            for more in (item.get("traceback"), item.get("detail"), item["note"]) if given["verbose"] else ():
                if more:
                    print(harmless(textwrap.indent(str(more).rstrip(), "    ")))
        if len(shown) < len(group):
            print(f"... and {len(group) - len(shown):,} more, which --all lists")
    if not found:
        print(f"No item is {outcome}.")
    return FINISHED
