"""tensormill cluster init SCHEDULER, and tensormill cluster check PROFILE"""

import shlex
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

from tensormill.cli import FINISHED, REFUSED
from tensormill.cli.parser import Parser
from tensormill.core.changes.input_files import walk_files
from tensormill.core.contract.cluster_config import read_target
from tensormill.core.contract.settings import Setting, convert
from tensormill.errors import Refused, Unfinished, nearest
from tensormill.store.bucket_path import path_of
from tensormill.store.urls import is_url
from tensormill.text import harmless
from tensormill_cluster.jobqueue.profile import Profile, examples
from tensormill_cluster.request import ClusterError, JobRefused, Request, StillWaiting

_ACTIONS = {
    "init": "write a commented profile, or the batch script that runs a build's driver as a job",
    "check": "try a profile or a running scheduler with one job, as each build does before its work",
}
_WAIT = Setting(
    "wait", float, False, 60.0, "run", "for a worker, before saying that the job still waits", "SECONDS", minimum=0
)


def run(arguments: Sequence[str]) -> int:
    if not arguments or arguments[0].startswith("-"):
        listed = "\n".join(f"  {name:<8}{summary}" for name, summary in _ACTIONS.items())
        print(f"usage: tensormill cluster ACTION [--help] ...\n\nactions:\n{listed}")
        return FINISHED if {"-h", "--help"} & set(arguments) else REFUSED
    if arguments[0] not in _ACTIONS:
        raise Refused(f'"{arguments[0]}" is not an action of cluster; {nearest(arguments[0], _ACTIONS)}')
    parser = Parser(f"cluster {arguments[0]}", _ACTIONS[arguments[0]])
    return (_init if arguments[0] == "init" else _check)(parser, arguments[1:])


def _init(parser: Parser, arguments: Sequence[str]) -> int:
    known = examples()
    parser.add_argument("name", metavar="|".join(known), help="a scheduler, or the driver's script")
    parser.add_argument("--out", type=Path, metavar="FILE", help="(default: its own name, in this folder)")
    parser.add_argument("--overwrite", action="store_true", help="replace the file if it is there")
    given = parser.read(arguments)
    if not (example := known.get(given["name"].lower())):
        raise Refused(f'There is no example for "{given["name"]}"; {nearest(given["name"], known)}')
    path = (given["out"] or Path(example.name)).expanduser()
    try:
        with open(path, "wb" if given["overwrite"] else "xb") as file:
            file.write(example.read_bytes())
    except FileExistsError:
        raise Refused(f"{path} is there already. Give another --out, or add --overwrite.") from None
    except OSError as error:
        raise Refused(f"{path}: {error.strerror}. Give another --out.") from None
    then = "tensormill cluster check {}" if example.suffix == ".toml" else "sbatch {} build ..."
    print(harmless(f"Wrote {path}. Fill in what your site needs, then run: {then.format(shlex.quote(str(path)))}"))
    return FINISHED


def _check(parser: Parser, arguments: Sequence[str]) -> int:
    parser.add_argument("cluster", metavar="PROFILE.toml|ADDRESS|scheduler.json", help="what --cluster would be")
    parser.add_argument("--inputs", type=Path, nargs="+", default=[], metavar="GLOB", help="that workers must see")
    parser.add_argument(
        "--out-dir", type=Path, default=Path(), metavar="PATH", help="that workers must write (default: this folder)"
    )
    parser.add_settings("the queue", [_WAIT])
    given = parser.read(arguments)
    target, wait_s = read_target(given["cluster"]), convert(_WAIT, given.get("wait", _WAIT.default))
    inputs, out_dir = [path.expanduser().absolute() for path in given["inputs"]], given["out_dir"].expanduser()
    for path in filter(is_url, [*given["inputs"], out_dir]):
        raise Refused(f"{path_of(path)}: only folders are checked here. A build checks its buckets when it starts.")
    inputs = [path if path.exists() else next(walk_files(str(path), "--inputs"))[1] for path in inputs]
    existing = next(folder for folder in (out_dir.absolute(), *out_dir.absolute().parents) if folder.exists())
    workers = target.workers_per_job if isinstance(target, Profile) else None
    with tempfile.TemporaryDirectory(prefix=".tensormill-check-", dir=existing, ignore_cleanup_errors=True) as folder:
        request = Request(Path(folder), _say, _say, target, inputs, workers, patience_s=wait_s)
        print(harmless(_verdict(request, existing)))
    return FINISHED


def _verdict(request: Request, out_dir: Path) -> str:
    from tensormill_cluster.backends.connect import opened

    accepted = ["ok: the scheduler accepts the job"] if isinstance(request.target, Profile) else []
    try:
        with opened(request) as cluster:
            cluster.wait_for_workers()
            seen = [f"ok: they see {path}" for path in request.inputs] or ["not checked: the inputs (--inputs)"]
            lines = [
                "ok: workers arrive",
                "ok: they have the driver's versions",
                *seen,
                f"ok: they can write {out_dir}",
            ]
    except StillWaiting as state:
        lines = [str(state), "Nothing is wrong so far, and a build would wait. A longer --wait checks the rest."]
    except ClusterError as error:
        raise (Refused if isinstance(error, JobRefused) else Unfinished)(str(error)) from error
    return "\n".join([*accepted, *lines])


def _say(text: str) -> None:
    print(harmless(text), file=sys.stderr, flush=True)
