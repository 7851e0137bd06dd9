"""tensormill verify OUT [--repair]"""

from collections.abc import Sequence

from tensormill.cli import FINISHED, UNFINISHED
from tensormill.cli.parser import Parser, print_json
from tensormill.dataset.manifest import dataset_store
from tensormill.dataset.verify import mark_for_repair, verify
from tensormill.text import harmless


def run(arguments: Sequence[str]) -> int:
    parser = Parser("verify")
    parser.add_dataset()
    parser.add_argument("--repair", action="store_true", help="mark what is damaged, so that the next build redoes it")
    given = parser.read(arguments)
    store = dataset_store(given["out_dir"])
    found = verify(store)
    if found and given["repair"]:
        mark_for_repair(store, found)
    if given["json"]:
        print_json({"ok": not found, "damage": found})
    elif found:
        for damage in found:
            print(harmless(f"{given['out_dir'] / damage.path}: {damage.problem}"))
        print("The next build redoes these." if given["repair"] else "Add --repair to have the next build redo these.")
    else:
        print(harmless(f"{given['out_dir']}: every part and export matches its checksum."))
    return UNFINISHED if found else FINISHED
