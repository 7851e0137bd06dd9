import pytest

import tensormill
from made.infer import ENCODER, write_model, write_rows
from scripted import Script
from tensormill.dataset.manifest import dataset_store
from tensormill.dataset.status import failures
from tensormill.inference import Session


@pytest.fixture
def infer(quick, tmp_path):
    """Build a model's graph over columns in this process. Returns the rows, and the reasons of failures, by id."""

    def run(columns, graph=ENCODER, **settings):
        table, model = write_rows(tmp_path / "rows.parquet", **columns), write_model(tmp_path / "model.onnx", graph)
        quick("infer", Script(slots=1), rows=str(table), key="id", keep="id", onnx=model, **settings)
        failed = {int(one["key"]): one["reason"] for one in failures(dataset_store(tmp_path / "out"), "failed")}
        return {row["id"]: row for row in tensormill.open_dataset(tmp_path / "out")}, failed

    return run


@pytest.fixture
def feeds(monkeypatch):
    """Every feed that a model has run in this process, trials included."""
    seen, run = [], Session.run
    monkeypatch.setattr(Session, "run", lambda self, feed: seen.append(feed) or run(self, feed))
    return seen
