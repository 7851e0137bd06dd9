"""Builds and training reads on MinIO, through a proxy that adds 20 ms to each request.

The server and the proxy run on this machine, so they take their CPU time from the build. WebDataset reads the same
images from tar shards on the same server. It shuffles only within a buffer, where our order is a full permutation.
"""

import importlib.util
import json
import shutil
from datetime import timedelta
from functools import partial

import numpy as np
import psutil
from tests import servers
from tests.proxy import proxy_to

import tensormill
from benchmarks import measure
from benchmarks.episodes_store import make_store
from benchmarks.measure import Figure, at_most, best_in_turns_s
from benchmarks.reading import BATCH, IMAGE, Images
from tensormill_cluster.backends.fork_server import environment

DELAY_S, EPISODES, IMAGES, ROUNDS = 0.02, 600, 4000, 3
SHARD_IMAGES, SHUFFLE_BUFFER = 500, 1000


def run(folder, scale):
    if not shutil.which("minio"):
        yield Figure("buckets", "not run", "install conda-forge's minio-server")
        return
    with (
        servers.s3_server(folder) as port,
        proxy_to(port, DELAY_S) as proxy,
        environment(servers.variables(proxy.port) | {"TENSORMILL_CACHE": str(folder / "cache")}),
    ):
        yield from _episodes(folder, port, proxy, max(4, round(EPISODES * scale)))
        yield from _images(folder, port, max(BATCH, round(IMAGES * scale)))


def _episodes(folder, port, proxy, episodes):
    store, channels = make_store(folder / "episodes", episodes)
    bucket, serving_s = servers.new_bucket(port), []
    servers.upload(port, store, f"{bucket}/raw")

    def build(store, out_dir):
        flags = ("--store", store, "--channels", channels, "--out-dir", out_dir, "--workers", 2, "--json")
        return measure.tensormill("build", "episodes", *flags)

    def afresh():
        servers.files_at(port).delete_dir_contents(f"{bucket[5:]}/out", missing_dir_ok=True)
        proxy.requests.clear()
        before_s = _serving_cpu_s()
        built = build(f"{bucket}/raw", f"{bucket}/out")
        serving_s.append(_serving_cpu_s() - before_s)
        return built

    commands = {folder / "local": partial(build, store, folder / "local"), folder / "none": afresh}
    local, remote = measure.median_runs(commands, ROUNDS)
    assert json.loads(local.stdout)["digest"] == json.loads(remote.stdout)["digest"]
    how = f"{remote.wall_s:.1f} s against {local.wall_s:.1f} s; {episodes} episodes, {len(proxy.requests):,} requests"
    yield at_most("episodes, time over the local build", remote.wall_s / local.wall_s, 1.3, how)
    how = f"{remote.cpu_s:.1f} s against {local.cpu_s:.1f} s; MinIO and the proxy took {min(serving_s):.1f} s more"
    yield Figure("episodes, the command's own CPU time over the local one", f"{remote.cpu_s / local.cpu_s:.2f}x", how)

    proxy.requests.clear()
    idle = build(f"{bucket}/raw", f"{bucket}/out")
    how = f"{len(proxy.requests)} requests, of which {len(proxy.fetches(f'{bucket}/raw/'))} fetch an input"
    yield Figure("episodes, nothing to do", f"{idle.wall_s:.1f} s", how)


def _serving_cpu_s():
    """Of this process, which runs the proxy, and of the server."""
    processes = [psutil.Process(), *(child for child in psutil.Process().children() if child.name() == "minio")]
    return sum(sum(process.cpu_times()[:2]) for process in processes)


def _images(folder, port, count):
    tensormill.build(Images, folder / "images", limit=count, log_level="warning")
    bucket = servers.new_bucket(port)
    local, url = tensormill.open_dataset(folder / "images"), servers.upload(port, folder / "images", f"{bucket}/images")
    expected = _epoch(local)

    def first_epoch():
        shutil.rmtree(folder / "cache", ignore_errors=True)
        assert _epoch(tensormill.open_dataset(url)) == expected

    def speed(seconds):
        return f"{count / seconds:,.0f} images/s"

    epochs = [first_epoch]
    if importlib.util.find_spec("webdataset"):
        shards = _upload_shards(local, folder / "shards", port, bucket)
        epochs.append(partial(_webdataset_epoch, shards, expected))
    first_s, *theirs_s = best_in_turns_s(epochs, ROUNDS)
    yield Figure("images, first shuffled epoch", speed(first_s), f"{count:,} of {'x'.join(map(str, IMAGE))} bytes")
    for seconds in theirs_s:
        yield Figure("images, first epoch, speed over WebDataset", f"{seconds / first_s:.2f}x", speed(seconds))
    if not theirs_s:
        yield Figure("WebDataset", "not run", "pip install webdataset")

    remote = tensormill.open_dataset(url)
    _epoch(remote)
    second_s, local_s = best_in_turns_s([partial(_epoch, remote, 1), partial(_epoch, local, 1)], 5)
    how = f"{speed(second_s)} against {speed(local_s)}"
    yield at_most("images, second epoch, time over the local one", second_s / local_s, 1.1, how)


def _epoch(dataset, seed=0):
    return sum(_checksum(batch["image"], batch["label"]) for batch in dataset.batches(BATCH, seed))


def _checksum(images, labels):
    return int(images[:, 0, 0].sum() + images[:, -1, -1].sum() + np.sum(labels))


def _upload_shards(dataset, folder, port, bucket):
    """Returns signed URLs, since WebDataset reads plain HTTP. Members are raw bytes, so nothing is decoded."""
    import obstore
    import webdataset

    folder.mkdir()
    with webdataset.ShardWriter(f"{folder}/%03d.tar", maxcount=SHARD_IMAGES, verbose=0) as writer:
        for number, row in enumerate(dataset):
            writer.write({"__key__": str(number), "raw": row["image"].tobytes(), "cls": int(row["label"])})
    servers.upload(port, folder, f"{bucket}/shards")
    store = obstore.store.from_url(bucket, client_options={"allow_http": True})
    return obstore.sign(store, "GET", [f"shards/{path.name}" for path in folder.iterdir()], timedelta(hours=1))


def _webdataset_epoch(shards, expected):
    import webdataset

    def decode(sample):
        return np.frombuffer(sample["raw"], np.uint8).reshape(IMAGE), int(sample["cls"])

    samples = webdataset.WebDataset(shards, shardshuffle=len(shards)).shuffle(SHUFFLE_BUFFER).map(decode)
    assert sum(_checksum(*batch) for batch in samples.batched(BATCH)) == expected
