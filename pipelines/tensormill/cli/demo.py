"""tensormill demo [--out-dir OUT]"""

from collections.abc import Sequence
from pathlib import Path

from tensormill.cli import FINISHED, SOME_FAILED
from tensormill.cli.parser import Parser, print_json
from tensormill.core.contract.options import RunOptions
from tensormill.core.contract.settings import describe
from tensormill.errors import Refused
from tensormill.text import harmless

_ENDING = """
Wrote {rows:,} labelled windows from {episodes} made-up recordings into {out}:
  store/, channels.json   the recordings, and the spec that says how to read them
  host=*/*.npz            one file an episode: X, mask, y and t_center
  validation.parquet      each episode's status, with its reasons
  dataset/                the same windows as Parquet and Zarr

Load them in Python:
  import numpy, tensormill
  X = numpy.load({npz!r})["X"]  # [windows, channels, points]
  batch = tensormill.open_dataset({out!r})[:32]  # a dict with X, mask, y and more

For your own recordings: tensormill init episodes FOLDER --out channels.json"""


def run(arguments: Sequence[str]) -> int:
    parser = Parser("demo")
    parser.add_argument("--out-dir", type=Path, default=Path("tensormill-demo"), help="default: ./tensormill-demo")
    parser.add_json()
    parser.add_settings("where it runs", describe(RunOptions).values())
    given = parser.read(arguments)
    out_dir, as_json = given.pop("out_dir").expanduser(), given.pop("json")
    from tensormill.api.building import build
    from tensormill.episodes.synthetic import make_demo_store

    try:
        store, channels = make_demo_store(out_dir)
    except (FileExistsError, NotADirectoryError, PermissionError) as error:
        raise Refused(f"{error}. Give another --out-dir.") from None
    summary = build("episodes", out_dir, store=store, channels=channels, **given)
    if as_json:
        print_json(summary)
    else:
        npz = min(map(str, out_dir.glob("host=*/*.npz")), default="")
        print(harmless(_ENDING.format(rows=summary.rows, episodes=summary.items.total, out=str(out_dir), npz=npz)))
    return SOME_FAILED if summary.items.failed else FINISHED
