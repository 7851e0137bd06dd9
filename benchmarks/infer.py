"""ResNet-18 beside bare inference and Daft, and MiniLM beside Hugging Face datasets, as whole processes on 2 workers.

The models come from the Hugging Face hub. The rivals need an environment of their own, named in RIVALS_PYTHON.
"""

from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks import real_models
from benchmarks.infer_jobs import BATCH_ROWS, VOCABULARY, WORKERS, normalise
from benchmarks.mapping import is_installed, rival, rival_rows
from benchmarks.measure import ROOT, Figure, at_least, at_most, cluster_start_s, python, quickest_runs, tensormill
from benchmarks.media_files import make_photos
from tensormill import open_dataset
from tensormill_cluster.backends.fork_server import environment

IMAGES, TEXTS, ROUNDS = 1_280, 1_280, 1
JOBS = ROOT / "benchmarks" / "infer_jobs.py"


def run(folder, scale):
    start_s = min(cluster_start_s(folder / "scratch") for _ in range(3))
    yield from resnet(folder, _whole_batches(IMAGES * scale), start_s)
    yield from minilm(folder, _whole_batches(TEXTS * scale), start_s)


def resnet(folder, count, start_s):
    model, photos, table = real_models.write_resnet18(folder / "net.onnx"), folder / "photos", folder / "images.parquet"
    manifest, _ = make_photos(folder / "jpegs", count, (256, 320))
    flags = ("--manifest", manifest, "--kind", "image", "--size", "224x224", "--export", "none")
    tensormill("build", "media", *flags, "--out-dir", photos)
    images = open_dataset(photos)[:]["image"]
    np.save(folder / "ready.npy", normalise({"image": images[:BATCH_ROWS]}))
    rows = pa.table({"id": range(count), "image": [one.tobytes() for one in images]})
    pq.write_table(rows, table, BATCH_ROWS * 4, compression="none", use_dictionary=False)

    source = ("--dataset", photos, "--fields", "image", "--prepare", f"{JOBS}:normalise")
    bare = ("-m", "benchmarks.infer_jobs", "bare", model, folder / "ready.npy", count, folder / "bare.npy")
    commands = {
        folder / "logits": partial(_build, model, folder / "logits", *source),
        folder / "bare": partial(python, *bare),
    }
    if is_installed("daft", folder):
        commands[folder / "daft"] = partial(rival, "infer_jobs", "daft", model, table, folder / "daft")
    ours, floor, *daft = quickest_runs(commands, ROUNDS)

    logits = open_dataset(folder / "logits")[:]["logits"]
    np.testing.assert_allclose(logits, np.load(folder / "bare.npy"), rtol=0, atol=1e-4)
    how = f"{ours.wall_s:.1f} s, less {start_s:.1f} s for the cluster's start, and {floor.wall_s:.1f} s"
    yield at_most(f"ResNet-18 on {count:,} images / bare inference", (ours.wall_s - start_s) / floor.wall_s, 1.1, how)
    if not daft:
        yield Figure("Daft", "not run", "set RIVALS_PYTHON to a Python that has it")
        return
    np.testing.assert_allclose(logits, rival_rows(folder / "daft")["logits"].to_pylist(), rtol=0, atol=1e-4)
    how = f"{ours.wall_s:.1f} s and {daft[0].wall_s:.1f} s, whole processes"
    yield Figure("time over Daft", f"{ours.wall_s / daft[0].wall_s:.2f}x", how)


def minilm(folder, count, start_s):
    """The texts are in the order of the manual that they come from, and start again at its end."""
    if not is_installed("datasets", folder):
        yield Figure("datasets", "not run", "set RIVALS_PYTHON to a Python that has it")
        return
    (model, vocabulary), table, out = real_models.minilm(), folder / "texts.parquet", folder / "embeddings"
    pq.write_table(
        pa.table({"id": range(count), "text": np.resize(np.array(real_models.paragraphs(), object), count)}), table
    )
    source = ("--rows", table, "--key", "id", "--keep", "id", "--prepare", f"{JOBS}:Tokenize", "--pool", "mean")
    commands = {
        out: partial(_build, model, out, *source),
        folder / "datasets": partial(rival, "infer_jobs", "datasets", model, table, folder / "datasets"),
    }
    with environment({VOCABULARY: vocabulary}):
        ours, theirs = quickest_runs(commands, ROUNDS)
    expected = rival_rows(folder / "datasets")["embedding"].to_pylist()
    np.testing.assert_allclose(open_dataset(out)[:]["last_hidden_state"], expected, rtol=0, atol=1e-4)
    how = f"{theirs.wall_s:.1f} s, and {ours.wall_s:.1f} s less {start_s:.1f} s for the cluster's start"
    yield at_least(f"MiniLM on {count:,} texts, speed over datasets", theirs.wall_s / (ours.wall_s - start_s), 1.5, how)


def _whole_batches(count):
    return max(1, round(count / (BATCH_ROWS * WORKERS))) * BATCH_ROWS * WORKERS


def _build(model, out, *flags):
    where = ("--workers", WORKERS, "--dashboard-address", "127.0.0.1:0", "--out-dir", out)
    return tensormill("build", "infer", "--onnx", model, "--batch-size", BATCH_ROWS, *flags, *where)
