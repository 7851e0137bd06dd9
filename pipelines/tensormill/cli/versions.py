"""tensormill versions OUT"""

from collections.abc import Sequence

from tensormill.cli import FINISHED
from tensormill.cli.parser import Parser, print_json
from tensormill.dataset.manifest import dataset_store
from tensormill.dataset.versions import kept_versions
from tensormill.text import harmless


def run(arguments: Sequence[str]) -> int:
    parser = Parser("versions")
    parser.add_dataset()
    given = parser.read(arguments)
    kept = kept_versions(dataset_store(given["out_dir"]))
    if given["json"]:
        names = ("version", "finished_at", "made_by", "items", "rows", "digest", "mixed")
        print_json([{name: getattr(one, name) for name in names} | {"tags": tags} for one, tags in kept])
        return FINISHED
    print(f"{'version':>7}  {'finished (UTC)':<19}  {'rows':>11}  {'failed':>7}  digest    made by")
    for one, tags in kept:
        notes = [one.made_by, *["mixed"] * one.mixed, *["current"] * (one is kept[-1].manifest)]
        notes += [f"tag {tag}" for tag in tags]
        when = one.finished_at[:19].replace("T", " ")
        figures = f"{one.version:>7}  {when}  {one.rows:>11,}  {one.items.failed:>7,}  {one.digest[:8]}"
        print(harmless(f"{figures}  {', '.join(notes)}"))
    return FINISHED
