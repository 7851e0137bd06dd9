"""Kill builds at random moments, and check that the same command then gives an undisturbed run's results.

The tests run a few. For many: PYTHONPATH=tests python tests/faults/kills.py 200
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

from commands import cli, started, wait_until
from made import files
from tensormill.dataset.manifest import dataset_store
from tensormill.dataset.status import status
from tensormill.dataset.verify import verify

_EXPORTS = ["--export", "npz,hdf5,parquet,zarr", "--workers", 2, "--json"]
_PHASES = {
    "start": lambda dataset: True,
    "build": lambda dataset: (dataset / "ledgers").exists(),
    "export": lambda dataset: (dataset / "manifest.json").exists(),
}


class Trial:
    """An undisturbed run, which shows how long each phase takes and what must come out."""

    def __init__(self, folder):
        self.folder = folder
        files.settings(folder, 60, "slow", skip=[5], twice=[9, 30])
        with started(*files.arguments(folder, "whole"), *_EXPORTS) as process:
            marks = [wait_until(lambda p=p: p(folder / "whole/dataset")) and time.monotonic() for p in _PHASES.values()]
            marks.append(wait_until(lambda: (folder / "whole/data.zarr").exists()) and time.monotonic())
            assert process.wait() == 0
        self.seconds = {phase: marks[i + 1] - marks[i] for i, phase in enumerate(_PHASES)}
        self.expected = contents(folder / "whole")

    def kill(self, phase, share):
        """Start the command, and end its whole process group this far into a phase."""
        dataset = self.folder / "out/dataset"
        with started(*files.arguments(self.folder), *_EXPORTS) as process:
            wait_until(lambda: _PHASES[phase](dataset) or process.poll() is not None)
            time.sleep(share * self.seconds[phase])
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            code = process.wait()
        assert code in (0, -signal.SIGKILL), code
        for name in ("data.npz", "data.parquet"):
            path = self.folder / "out" / name
            assert not path.exists() or path.read_bytes() == self.expected[name], f"{name} is not whole"
        return code != 0

    def finish(self):
        out = self.folder / "out"
        cli(*files.arguments(self.folder), *_EXPORTS)
        assert contents(out) == self.expected
        assert verify(dataset_store(out)) == []
        assert not list(out.rglob("*.tmp"))
        shutil.rmtree(out)


def contents(out):
    with h5py.File(out / "data.h5") as file:
        found = {f"h5 {name}": file[name][:].tolist() for name in file}
    found |= {f"zarr {name}": array[:].tolist() for name, array in zarr.open_group(out / "data.zarr").arrays()}
    found |= {name: (out / name).read_bytes() for name in ("data.npz", "data.parquet")}
    found["rows on disk"] = pyarrow.dataset.dataset(out / "dataset/rows").count_rows()
    return found | {"digest": status(dataset_store(out)).digest, "names": sorted(os.listdir(out))}


def run(folder, kills, seed):
    """Each round is killed once in each of one to three phases, and then run to its end."""
    trial, rng, landed = Trial(folder), random.Random(seed), Counter()
    while landed.total() < kills:
        for phase in [phase for phase in _PHASES if rng.random() < (0.3 if phase == "start" else 0.85)]:
            landed[phase] += trial.kill(phase, rng.random())
        trial.finish()
    return landed


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        print("Every build resumed to the same results after these kills:", run(Path(name), int(sys.argv[1]), seed=1))
