"""Kill builds at random moments, and check that the same command then gives an undisturbed run's results.

The tests run a few. For many: PYTHONPATH=tests python tests/faults/kills.py 200 [bucket]
"""

import contextlib
import os
import random
import shutil
import signal
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import h5py
import pyarrow.dataset
import zarr

import servers
from commands import cli, started, wait_until
from made import files
from tensormill.dataset.manifest import dataset_store
from tensormill.dataset.status import status
from tensormill.dataset.verify import verify

_EXPORTS = ["--export", "npz,hdf5,parquet,zarr", "--workers", 2, "--json"]
_PHASES = {
    "start": lambda dataset: True,
    "build": lambda dataset: dataset.names("ledgers"),
    "export": lambda dataset: dataset.stat("manifest.json"),
}


class Trial:
    """An undisturbed run, which shows how long each phase takes and what must come out."""

    def __init__(self, folder):
        self.folder = folder
        files.settings(folder, 60, "slow", skip=[5], twice=[9, 30])
        self.prepare()
        with started(*self.arguments("whole"), *_EXPORTS) as process:
            store = dataset_store(self.place("whole"))
            marks = [wait_until(lambda p=p: p(store)) and time.monotonic() for p in _PHASES.values()]
            marks.append(wait_until(lambda: store.at("..").names("data.zarr")) and time.monotonic())
            assert process.wait() == 0
        self.seconds = {phase: marks[i + 1] - marks[i] for i, phase in enumerate(_PHASES)}
        self.expected = contents(self.local("whole"))

    def prepare(self):
        """Put the inputs where `arguments` names them."""

    def place(self, name):
        return self.folder / name

    def arguments(self, name):
        return files.arguments(self.folder, name)

    def local(self, name):
        """A folder that holds this output."""
        return self.place(name)

    def kill(self, phase, share):
        """Start the command, and end its whole process group this far into a phase."""
        dataset = dataset_store(self.place("out"))
        with started(*self.arguments("out"), *_EXPORTS) as process:
            wait_until(lambda: _PHASES[phase](dataset) or process.poll() is not None)
            time.sleep(share * self.seconds[phase])
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            code = process.wait()
        assert code in (0, -signal.SIGKILL), code
        for name in set(dataset.at("..").names()) & {"data.npz", "data.parquet"}:
            assert dataset.at("..").read(name) == self.expected[name], f"{name} is not whole"
        return code != 0

    def finish(self):
        cli(*self.arguments("out"), *_EXPORTS)
        out = self.local("out")
        assert contents(out) == self.expected
        assert verify(dataset_store(out)) == []
        assert not list(out.rglob("*.tmp"))
        assert not (out / "dataset/scratch").exists()
        shutil.rmtree(out)


class BucketTrial(Trial):
    """The same, with the inputs and the output in a new bucket of the server on this port."""

    def __init__(self, folder, port):
        self.port, self.bucket = port, servers.new_bucket(port)
        super().__init__(folder)

    def prepare(self):
        servers.upload(self.port, self.folder / "raw", f"{self.bucket}/raw")

    def place(self, name):
        return f"{self.bucket}/{name}"

    def arguments(self, name):
        return [*super().arguments(name), "--inputs", f"{self.bucket}/raw/*.txt", "--out-dir", self.place(name)]

    def local(self, name):
        return servers.download(self.port, self.place(name), self.folder / name)

    def finish(self):
        super().finish()
        servers.files_at(self.port).delete_dir(self.place("out").removeprefix("s3://"))


def contents(out):
    with h5py.File(out / "data.h5") as file:
        found = {f"h5 {name}": file[name][:].tolist() for name in file}
    found |= {f"zarr {name}": array[:].tolist() for name, array in zarr.open_group(out / "data.zarr").arrays()}
    found |= {name: (out / name).read_bytes() for name in ("data.npz", "data.parquet")}
    found["rows on disk"] = pyarrow.dataset.dataset(out / "dataset/rows").count_rows()
    return found | {"digest": status(dataset_store(out)).digest, "names": sorted(os.listdir(out))}


def run(folder, kills, seed, port=None):
    """Each round is killed once in each of one to three phases, and then run to its end."""
    trial = BucketTrial(folder, port) if port else Trial(folder)
    rng, landed = random.Random(seed), Counter()
    while landed.total() < kills:
        for phase in [phase for phase in _PHASES if rng.random() < (0.3 if phase == "start" else 0.85)]:
            landed[phase] += trial.kill(phase, rng.random())
        trial.finish()
    return landed


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name, contextlib.ExitStack() as stack:
        port = stack.enter_context(servers.s3_server(Path(name))) if sys.argv[2:] == ["bucket"] else None
        os.environ.update(servers.variables(port) if port else {})
        landed = run(Path(name), int(sys.argv[1]), seed=1, port=port)
        print("Every build resumed to the same results after these kills:", landed)
