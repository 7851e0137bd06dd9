"""No GPU is needed: onnxruntime is made to claim one, and computes on the CPU."""

import threading

import numpy as np
import pytest

from commands import cli
from made.gpu import claim_gpu, list_gpus
from made.infer import write_model, write_rows
from tensormill import Unfinished
from tensormill.dataset.manifest import dataset_store, require_manifest
from tensormill.dataset.status import failures
from tensormill.inference import Model, Session

NEGATE = "g (float[n, 2] x) => (float[n, 2] y) { y = Neg(x) }"
COLUMNS = {"x": [[float(number), 1.0] for number in range(200)]}
OUT_OF_MEMORY = "BFCArena::AllocateRawInternal Failed to allocate memory for requested buffer of size 1024"


@pytest.fixture
def gpu(monkeypatch, tmp_path):
    return claim_gpu(monkeypatch, tmp_path)


def assert_negated(rows, but=()):
    assert {key: row["y"].tolist() for key, row in rows.items()} == {n: [-n, -1] for n in range(200) if n not in but}


def providers_in(out_dir):
    return [step for step in require_manifest(dataset_store(out_dir)).seconds if step.startswith("network on")]


def test_cuda_gets_its_libraries_and_full_precision_and_is_named_in_the_manifest(infer, gpu, tmp_path):
    assert_negated(infer(COLUMNS, NEGATE)[0])
    assert (gpu.preloads, gpu.options, providers_in(tmp_path / "out")) == ([0], {"use_tf32": 0}, ["network on cuda"])


def test_a_gpu_that_does_not_start_is_reported_and_the_manifest_names_the_cpu(infer, gpu, tmp_path, caplog):
    gpu.starts = False
    assert_negated(infer(COLUMNS, NEGATE)[0])
    assert "cuda did not start" in caplog.text and providers_in(tmp_path / "out") == ["network on cpu"]


def test_a_workers_unused_gpu_is_reported_on_the_drivers_terminal(monkeypatch, tmp_path):
    list_gpus(monkeypatch, tmp_path, 1)
    table, model = write_rows(tmp_path / "rows.parquet", **COLUMNS), write_model(tmp_path / "model.onnx", NEGATE)
    ran = cli("build", "infer", "--rows", table, "--onnx", model, "--out-dir", tmp_path / "out", "--workers", 2)
    assert ran.stderr.count("pip uninstall -y onnxruntime onnxruntime-gpu && pip install") == 1


def test_the_next_batch_is_made_and_the_last_is_handled_while_the_gpu_computes(gpu, tmp_path):
    """The GPU finishes a batch only once both have happened, so without overlap the waits would run out."""
    session = Session(Model(write_model(tmp_path / "model.onnx", NEGATE)), ["y"], "cuda")
    made, handled = ([threading.Event() for _ in range(12)] for _ in range(2))

    def batches():
        for number in range(12):
            made[number].set()
            yield number

    def compute(number):
        assert all(event.wait(60) for event in [*made[number + 1 : number + 2], *handled[:number]])
        return session.run({"x": np.full((1, 2), number, np.float32)})["y"][0, 0]

    for number, result in session.overlapped(compute, batches()):
        assert result == -number
        handled[number].set()
    assert all(event.is_set() for event in handled)


def test_a_batch_that_runs_out_of_memory_is_halved_and_later_ones_stay_small(infer, gpu, caplog):
    too_large = []

    def with_room_for_ten(feed):
        if len(feed["x"]) > 10:
            too_large.append(len(feed["x"]))
            raise RuntimeError(OUT_OF_MEMORY)

    gpu.on_run = with_room_for_ten
    rows, failed = infer(COLUMNS, NEGATE)
    assert_negated(rows)
    assert not failed and 0 < len(too_large) <= 3 and "ran out of memory on cuda" in caplog.text


def test_a_row_that_is_too_large_for_the_gpu_fails_alone(infer, gpu):
    def without_room_for_one(feed):
        if 77 in feed["x"]:
            raise RuntimeError(OUT_OF_MEMORY)

    gpu.on_run = without_room_for_one
    rows, failed = infer(COLUMNS, NEGATE)
    assert_negated(rows, but=[77])
    assert list(failed) == [77] and "Failed to allocate" in failed[77]


def test_a_gpu_that_is_lost_fails_no_row(infer, gpu, tmp_path):
    gpu.on_run = lambda feed: setattr(gpu, "fails", gpu.fails or 100 in feed["x"])
    with pytest.raises(Unfinished, match="cuda failed"):
        infer(COLUMNS, NEGATE, outage_retries=0)
    gpu.on_run, gpu.fails = lambda feed: None, False
    assert_negated(infer(COLUMNS, NEGATE)[0])
    assert not list(failures(dataset_store(tmp_path / "out"), "failed"))
