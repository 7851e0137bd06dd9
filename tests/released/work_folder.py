"""A user's folder as release c86af0d left it: inputs, code, datasets, exports, caches and pickles.

The archive is not made again to make a test pass. To add a case to `program.py`, run this with the release:

    PYTHONPATH=tests python tests/released/work_folder.py
"""

import json
import os
import pickle
import pickletools
import shutil
import signal
import struct
import subprocess
import sys
import tarfile
import time
from pathlib import Path

HERE = Path(__file__).parent
ARCHIVE = HERE / "c86af0d/work.tar.xz"
MADE_IN = Path("/tmp/tensormill-c86af0d")
"""Manifests, tracebacks and pickles hold absolute paths, so the folder is made in a place that is no one's own."""

USER_FILES = {
    "my.py": """\
import numpy as np
from helper import total


def load(path):
    values = np.array(path.read_text().split(), np.float32)
    return {"name": path.stem, "total": total(values), "values": values}
""",
    "helper.py": "def total(values):\n    return float(values.sum())\n",
    "model.py": """\
from tensormill.simulate import generator


@generator("flight", depends=["throw"])
def flight(sample):
    return {"distance": 2 * sample["speed"]}
""",
    "tones.py": """\
import tensormill


class Tones(tensormill.Pipeline):
    def items(self):
        return [tensormill.Item(f"tone-{n}", value=n) for n in range(4)]

    def process(self, item):
        return {"hz": 110.0 * item.value}
""",
    "throws.csv": "name;min;max;domain;role_R;weight_R\nspeed;5;50;throw;feature;0\ndistance;0;0;flight;target;1\n",
}


def run_program(folder, *arguments):
    ran = subprocess.run([sys.executable, "program.py", *arguments], cwd=folder, capture_output=True, text=True)
    assert ran.returncode == 0, ran.stderr
    return json.loads(ran.stdout)


def result(results, name):
    assert "error" not in results[name], results[name]["error"]
    return results[name]["result"]


def unpack(folder):
    with tarfile.open(ARCHIVE) as tar:
        tar.extractall(folder, filter="data")
    for path in folder.glob("pickles/*"):
        path.write_bytes(_relocated(path.read_bytes(), folder))


def _relocated(content, folder):
    """The same pickle, with the paths in it leading to `folder`. Frames are optional and hold sizes, so they go."""
    steps, pieces = list(pickletools.genops(content)), []
    for (opcode, value, start), stop in zip(steps, [step[2] for step in steps[1:]] + [None], strict=True):
        if isinstance(value, str) and MADE_IN.name in value:
            text = value.replace(MADE_IN.name, os.path.relpath(folder, MADE_IN.parent.resolve())).encode()
            pieces.append(pickle.BINUNICODE + struct.pack("<I", len(text)) + text)
        elif opcode.name != "FRAME":
            pieces.append(content[start:stop])
    return b"".join(pieces)


def _write_inputs(folder):
    from made import corpus, episodes, media, positions, simulate

    corpus.settings(folder)
    simulate.settings(folder)
    media.settings(folder / "media")
    for number in range(2):
        (folder / f"media/{number}.wav").write_bytes(media.recorded(media.tone(300 + number, 0.03)))
    for number in range(3):
        episodes.write_episode(folder / f"store/{number}.tar.zst", episodes.members(str(number), 10 + number))
    (folder / "channels.json").write_text(json.dumps(episodes.spec()))
    positions.write_table(folder / "positions.sqlite", "id INTEGER PRIMARY KEY, fen TEXT", [*enumerate(positions.FENS)])
    positions.write_network(folder / "net.onnx", heads=("wdl",))
    (folder / "texts").mkdir()
    for number in range(8):
        (folder / f"texts/{number}.txt").write_text(f"{number} " * (1 + number % 3))
    for name, text in USER_FILES.items():
        (folder / name).write_text(text)


def _cluster():
    from distributed import LocalCluster

    return LocalCluster(n_workers=1, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0")


def _kill_a_build():
    """Returns how many items it had finished."""
    import pyarrow.parquet as pq

    stalled = Path(os.environ.setdefault("STALL", str(MADE_IN / "stalled")))
    with _cluster() as cluster:
        driver = subprocess.Popen([sys.executable, "program.py", "builds", cluster.scheduler_address, "killed"])
        while not stalled.exists() and driver.poll() is None:
            time.sleep(0.1)
        driver.kill()
        driver.wait()
        os.kill(next(iter(cluster.workers.values())).pid, signal.SIGKILL)
    del os.environ["STALL"]
    stalled.unlink()
    lock = Path("out/killed/dataset/lock.json")
    holder = json.loads(lock.read_text())
    lock.write_text(json.dumps({key: "node" if isinstance(value, str) else value for key, value in holder.items()}))
    return sum(pq.read_metadata(path).num_rows for path in lock.parent.glob("ledgers/*.parquet"))


def _make():
    MADE_IN.mkdir()
    release = subprocess.run(["git", "archive", "c86af0d"], cwd=HERE.parents[1], check=True, capture_output=True)
    (source := MADE_IN / "source").mkdir()
    subprocess.run(["tar", "-x", "-C", source], input=release.stdout, check=True)
    folders = [str(source / "pipelines"), str(source / "cluster")]
    sys.path[:0], os.environ["PYTHONPATH"] = folders, os.pathsep.join(folders)
    shutil.copy(HERE / "program.py", MADE_IN)
    os.chdir(MADE_IN)
    for name in ("in", "pickles"):
        Path(name).mkdir()
    _write_inputs(MADE_IN / "in")

    from released.program import BUILDS

    expected = {"python": sys.version_info[:2], "finished_before_kill": _kill_a_build()}
    with _cluster() as cluster:
        builds = run_program(MADE_IN, "builds", cluster.scheduler_address, *(set(BUILDS) - {"killed"}))
    for key, results in {
        "builds": builds,
        "caches": run_program(MADE_IN, "caches"),
        "pickles": run_program(MADE_IN, "save-pickles"),
    }.items():
        expected[key] = {name: result(results, name) for name in sorted(results)}
    ARCHIVE.parent.mkdir(exist_ok=True)
    with tarfile.open(ARCHIVE, "w:xz") as tar:
        for name in ("program.py", "in", "out", "cache", "pickles"):
            tar.add(name, filter=_anonymous)
    ARCHIVE.with_name("expected.json").write_text(json.dumps(expected, indent=1) + "\n")
    shutil.rmtree(MADE_IN)


def _anonymous(member):
    """Compiled files are left out, and the times are long past, so that the killed build's lock has lapsed."""
    if "__pycache__" not in member.name:
        return member.replace(mtime=1_700_000_000, uid=0, gid=0, uname="", gname="", deep=False)
    return None


if __name__ == "__main__":
    _make()
