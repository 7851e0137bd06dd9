"""tensormill diff OUT [A [B]]"""

from collections import Counter
from collections.abc import Sequence

from tensormill.cli import FINISHED
from tensormill.cli.parser import Parser, print_json
from tensormill.core.changes.version_diff import ADDED, CHANGED, NEWLY_FAILED, REMOVED, changes_between
from tensormill.dataset.manifest import dataset_store
from tensormill.dataset.versions import find_version, kept_versions
from tensormill.errors import Refused
from tensormill.text import harmless


def run(arguments: Sequence[str]) -> int:
    parser = Parser("diff")
    parser.add_dataset()
    parser.add_argument("old", nargs="?", metavar="A", help="a version's number or tag (default: the one before)")
    parser.add_argument("new", nargs="?", metavar="B", help="another (default: the current one)")
    parser.add_argument("--list", action="store_true", help="name each item that differs")
    given = parser.read(arguments)
    store = dataset_store(given["out_dir"])
    if given["old"] is None and len(kept := kept_versions(store)) < 2:
        raise Refused(f"{given['out_dir']}: only one version is kept, so there is nothing to compare it with.")
    old = kept[-2].manifest if given["old"] is None else find_version(store, given["old"])
    new = find_version(store, given["new"])
    causes: Counter[tuple[str, str]] = Counter()
    items = []
    for one in changes_between(store, old, new):
        causes[one.change, one.why] += 1
        items += [{"key": one.key, "change": one.change, "why": one.why}] if given["list"] else []
    counts = {
        kind: sum(n for (change, _), n in causes.items() if change == kind)
        for kind in (ADDED, REMOVED, CHANGED, NEWLY_FAILED)
    }
    if given["json"]:
        why = [{"change": change, "why": cause, "count": count} for (change, cause), count in causes.most_common()]
        print_json(
            {"from": old.version, "to": new.version, **counts, "causes": why}
            | ({"items": items} if given["list"] else {})
        )
        return FINISHED
    totals = ", ".join(f"{count:,} {kind.replace('_', ' ')}" for kind, count in counts.items())
    print(f"From version {old.version} to {new.version}: {totals}. Rows: {old.rows:,} to {new.rows:,}.")
    for (change, cause), count in causes.most_common():
        print(harmless(f"  {count:,} {change.replace('_', ' ')}: {cause}"))
    for item in items:
        print(harmless(f"{item['key']}: {item['change'].replace('_', ' ')}: {item['why']}"))
    return FINISHED
