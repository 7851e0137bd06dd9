import contextlib
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np
import pytest

import tensormill
from made.tables import documents, write_table
from scripted import Script
from tensormill import Refused, open_dataset
from tensormill.dataset.manifest import dataset_store
from tensormill.dataset.status import failures
from tensormill.files.pipeline import Files, FilesSettings
from tensormill.mapping.parameters import read_parameters


@pytest.fixture
def table(tmp_path):
    return write_table(tmp_path / "docs.parquet", documents(20))


def annotated(row, a: str = "", b: float = 0, c: bool = True, d: "int | None" = 1, e: Literal["x", "y"] = "x", f=None):
    pass


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("a=007", "007"), ("b=2", 2.0), ("c=no", False), ("d=null", None), ("d=3", 3), ("e=y", "y"),
        ("f=[1, 2]", [1, 2]), ("f=3", 3), ("f=a=b", "a=b"), ("f=False", False), ("f=", ""),
    ],
)  # fmt: skip
def test_set_reads_a_value_by_its_annotation_or_as_json_or_as_text(text, value):
    assert repr(read_parameters(annotated, [text], "f")) == repr({text[0]: value})


@pytest.mark.parametrize(
    ("function", "given", "message"),
    [
        (annotated, ["d=1.5"], '--set d: the function takes a whole number, not "1.5"'),
        (annotated, ["e=z"], "takes 'x' or 'y'"),
        (annotated, ["d"], "give NAME=VALUE"),
        (lambda row, scale=1: row, [{"scael": 2}], 'no parameter "scael"; did you mean "scale"'),
        (lambda row, scale: row, [], "Give --set scale=VALUE"),
    ],
)
def test_a_bad_parameter_is_refused_by_name(function, given, message):
    with pytest.raises(Refused, match=message):
        read_parameters(function, given, "f")


class Scaled:
    def __init__(self, scale, log: Path):
        self.scale = scale
        with open(log, "a") as file:
            file.write("made\n")

    def __call__(self, batch):
        return {"y": batch["n"] * self.scale}


def test_a_class_is_made_once_a_worker_and_its_parameters_are_data_settings(client, table, tmp_path):
    def run(scale, **options):
        source, params = tensormill.sources.rows(table, key="id"), {"scale": scale, "log": str(tmp_path / "log")}
        return tensormill.map(Scaled, source, tmp_path / "out", params=params, client=client, **options)

    assert run(2, batch_size=2).items.built == 20
    assert (tmp_path / "log").read_text().count("made") <= 2
    assert run(2, batch_size=5).items.built == 0
    with pytest.raises(Refused, match=r"scale=2.*scale=3"):
        run(3, batch_size=2)
    run(np.array(3), batch_size=2, overwrite=True)
    assert list(open_dataset(tmp_path / "out").column("y")) == list(range(0, 60, 3))
    with pytest.raises(Refused, match="--set changed"):
        run(np.array(4), batch_size=2)


def test_rows_depend_on_the_content_of_a_file_that_a_path_parameter_names(quick, table, tmp_path):
    def sized(row, model: Path):
        return {"size": model.stat().st_size}

    (tmp_path / "model").write_text("a")
    quick("map", rows=table, function=sized, set=f"model={tmp_path}/model")
    (tmp_path / "model").write_text("ab")
    with pytest.raises(Refused, match="model"):
        quick("map", rows=table, function=sized, set=f"model={tmp_path}/model")


def test_a_batch_of_the_wrong_length_fails_the_row_that_it_lost(quick, table, tmp_path, caplog):
    caplog.set_level("WARNING")
    summary = quick(
        "map", rows=table, key="id", batch_size=20, function=lambda b: {"n": b["n"][b["n"] != 7]}, keep="id"
    )
    assert [row["id"] == f"d{row['n']}" for row in open_dataset(tmp_path / "out")] == [True] * summary.rows
    (failure,) = failures(dataset_store(tmp_path / "out"))
    assert failure["key"] == "d7" and 'returned 0 values of "n" for a batch of 1' in failure["reason"]
    assert 'returned 19 values of "n" for a batch of 20 that starts at "d0"' in caplog.text


def test_a_row_may_yield_several_be_skipped_or_reuse_its_buffer(quick, table, tmp_path):
    def several(row, buffer=np.zeros(1)):  # noqa: B008
        buffer[0] = row["n"]
        return None if row["n"] % 2 else [{"x": buffer}, {"x": buffer, "id": "own"}]

    assert quick("map", rows=table, function=several, keep="id").items.skipped == 10
    found = [(row["id"], row["x"][0]) for row in open_dataset(tmp_path / "out")]
    assert found == [(name, n) for n in range(0, 20, 2) for name in (f"d{n}", "own")]


def test_a_misspelt_kept_field_is_refused_or_named(quick, table, tmp_path):
    with pytest.raises(Refused, match='no column "txt" for --keep; did you mean "text"'):
        quick("map", rows=table, function=dict, keep="txt")
    quick("map", script := Script(), rows=write_table(tmp_path / "t.jsonl", documents(3)), function=dict, keep="txt")
    assert '--keep: no row has a value for "txt". Check its spelling.' in script.notices


@pytest.mark.parametrize(("pipeline", "flag"), [("map", "files"), ("files", "inputs")])
def test_files_come_as_a_list_of_paths(quick, tmp_path, pipeline, flag):
    def sizes(paths, unit):
        return {"size": [path.stat().st_size * unit for path in paths]}

    for size in range(3):
        (tmp_path / f"{size}.bin").write_bytes(bytes(size))
    quick(pipeline, **{flag: tmp_path / "*.bin"}, function=sizes, set="unit=8", batch_size=2, keep="path")
    assert list(open_dataset(tmp_path / "out")) == [{"path": f"{size}.bin", "size": 8 * size} for size in range(3)]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({}, "give one of"),
        ({"rows": "a", "files": "b"}, "not --files and --rows"),
        ({"files": "a", "key": "k"}, "goes"),
    ],
)
def test_map_takes_one_source(quick, settings, message):
    with pytest.raises(Refused, match=message):
        quick("map", function=dict, **settings)


def test_what_released_programs_did_with_the_new_names_still_holds(quick, tmp_path):
    @dataclass(frozen=True)
    class Own(FilesSettings):
        batch_size: int = tensormill.setting(8)

    class Mine(Files):
        Settings = Own

    class Row(dict):
        def __init__(self, path):
            super().__init__(name=path.name)

    (tmp_path / "a.bin").touch()
    quick(Mine, inputs=tmp_path / "*.bin", function=Row)
    assert list(open_dataset(tmp_path / "out")) == [{"name": "a.bin"}]
    exec("from tensormill import *", names := {})
    assert "map" not in names


def test_a_file_that_a_row_names_is_that_rows_input(quick, tmp_path):
    for name in "ab":
        (tmp_path / name).write_text(name)
    table = write_table(tmp_path / "t.csv", [{"id": n, "path": str(tmp_path / name)} for n, name in enumerate("ab")])
    settings = {"rows": table, "key": "id", "function": lambda row: {"text": Path(row["path"]).read_text()}}
    quick("map", **settings)
    (tmp_path / "b").write_text("edited")
    assert quick("map", **settings).items.built == 1
    assert list(open_dataset(tmp_path / "out").column("text")) == ["a", "edited"]


@pytest.mark.parametrize(("noise", "passes"), [(1e-6, True), (1e-2, False)])
def test_check_pipeline_lets_floats_depend_on_the_batch_within_a_tolerance(client, table, noise, passes):
    def model(batch):
        return {"y": batch["n"] + noise * len(batch["n"]), "z": np.ones((len(batch["n"]), 3)) + noise * len(batch["n"])}

    with contextlib.nullcontext() if passes else pytest.raises(AssertionError, match="other values of y, z"):
        assert tensormill.check_pipeline("map", client, rows=table, function=model, batch_size=4, tolerance=1e-4).rows
