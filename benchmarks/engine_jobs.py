"""The engine benchmark's functions, and its baselines: python -m benchmarks.engine_jobs pool RAW OUT | cluster"""

import sys
import time
from pathlib import Path


def quick(path):
    return {"size": len(path.read_bytes())}


def five_ms(path):
    """Each row says when it was made, so that a run's steady part can be told from its start."""
    began, until = time.time(), time.thread_time() + 0.005
    size = len(path.read_bytes())
    while time.thread_time() < until:
        pass
    return {"size": size, "began": began}


def pool(raw, out):
    import multiprocessing

    import pyarrow as pa
    import pyarrow.parquet as pq

    with multiprocessing.Pool(2) as workers:
        rows = workers.map(five_ms, sorted(Path(raw).rglob("*.txt")))
    pq.write_table(pa.Table.from_pylist(rows), out)


def cluster():
    from distributed import Client, LocalCluster

    local = LocalCluster(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0")
    with local, Client(local):
        pass


if __name__ == "__main__":
    {"pool": pool, "cluster": cluster}[sys.argv[1]](*sys.argv[2:])
