"""tensormill tag OUT NAME [--version V] [--delete]"""

from collections.abc import Sequence

from tensormill.cli import FINISHED
from tensormill.cli.parser import Parser, print_json
from tensormill.dataset.manifest import dataset_store, require_manifest
from tensormill.dataset.versions import delete_tag, set_tag
from tensormill.store.lock import Lock
from tensormill.text import harmless


def run(arguments: Sequence[str]) -> int:
    parser = Parser("tag")
    parser.add_dataset()
    parser.add_argument("name", metavar="NAME", help="the tag")
    parser.add_argument("--version", metavar="V", help="the version to tag (default: the current one)")
    parser.add_argument("--delete", action="store_true", help="take the tag off")
    given = parser.read(arguments)
    store, name = dataset_store(given["out_dir"]), given["name"]
    require_manifest(store)
    with Lock(store) as lock:
        number = delete_tag(lock.store, name) if given["delete"] else set_tag(lock.store, name, given["version"])
    if given["json"]:
        print_json({"tag": name, "version": number, "deleted": given["delete"]})
    else:
        print(harmless(f'Version {number} {"no longer has" if given["delete"] else "now has"} the tag "{name}".'))
    return FINISHED
