"""tensormill clean OUT"""

from collections.abc import Sequence

from tensormill.cli import FINISHED
from tensormill.cli.parser import Parser, print_json


def run(arguments: Sequence[str]) -> int:
    parser = Parser("clean")
    parser.add_dataset()
    given = parser.read(arguments)
    from tensormill.api.versioning import clean

    done = clean(given["out_dir"])
    if given["json"]:
        print_json(done)
    else:
        dropped = ", ".join(map(str, done["dropped"])) or "none"
        print(f"Versions dropped: {dropped}. Parts: {done['parts']:,}, from {done['parts_before']:,}.")
    return FINISHED
