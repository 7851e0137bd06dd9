"""How many cores a worker has for its one task, and the variables that size libraries' thread pools to match."""

import os

CORES = "TENSORMILL_WORKER_CORES"

_THREAD_POOLS = (
    "OMP_NUM_THREADS",  # Arrow and PyTorch read this one too.
    "MKL_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "VECLIB_MAXIMUM_THREADS",
    "NUMEXPR_NUM_THREADS",
    "RAYON_NUM_THREADS",
)


def worker_cores() -> int:
    """Return how many cores this worker may use for an item: `--cores-per-worker`, or 1. Ask in `setup` or later."""
    return int(os.environ.get(CORES, 1))


def thread_variables(cores: int) -> dict[str, str]:
    """Return the environment of a worker with this many cores. Libraries read it when they are imported."""
    return dict.fromkeys((CORES, *_THREAD_POOLS), str(cores))
