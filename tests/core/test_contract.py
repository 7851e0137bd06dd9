import itertools
import os
import random
import threading
from dataclasses import dataclass

import numpy as np
import pytest

import tensormill
from commands import wait_until
from tensormill import Columns, Combiner, Field, Item, ItemError, ItemExport, Outage, Pipeline, Refused, Skip, Stage
from tensormill.dataset.manifest import dataset_store
from tensormill.dataset.status import failures


def squares(**members):
    """A pipeline class that travels by value, as one from a script or a notebook does."""

    @dataclass(frozen=True)
    class Settings:
        count: int = tensormill.setting(20, kind="selection")
        power: int = tensormill.setting(2)

    defaults = {
        "Settings": Settings,
        "items": lambda self: (Item(str(n), n) for n in range(self.settings.count)),
        "process": lambda self, item: {"n": item.value, "power": item.value**self.settings.power},
    }
    return type("Squares", (Pipeline,), defaults | members)


def column(out_dir, name):
    return tensormill.open_dataset(out_dir)[:][name].tolist()


def reasons(out_dir, outcome="failed"):
    return {item["key"]: item["reason"] for item in failures(dataset_store(out_dir), outcome)}


def test_selection_settings_add_items_and_data_settings_need_overwrite(build, tmp_path):
    pipeline = squares()
    build(pipeline, count=5)
    assert build(pipeline, count=8).items.built == 3
    with pytest.raises(Refused, match="--power was 2 and is 3"):
        build(pipeline, count=8, power=3)
    build(pipeline, count=8, power=3, overwrite=True)
    assert column(tmp_path / "out", "power") == [n**3 for n in range(8)]


def test_a_batch_that_raises_costs_only_its_bad_item(build, tmp_path):
    def process_batch(self, batch):
        numbers = np.array([item.value for item in batch])
        if 333 in numbers:
            raise ZeroDivisionError("333")
        rejected = {place: Skip("a hundred") for place, n in enumerate(numbers) if n % 100 == 0}
        return Columns({"n": np.delete(numbers, list(rejected))}, rejected)

    build(squares(batch_size=64, process_batch=process_batch), count=500)
    assert column(tmp_path / "out", "n") == [n for n in range(500) if n % 100 and n != 333]
    assert reasons(tmp_path / "out") == {"333": "ZeroDivisionError: 333"}
    assert reasons(tmp_path / "out", "skipped") == {str(n): "a hundred" for n in range(0, 500, 100)}


def test_a_crash_in_a_batch_is_traced_to_its_item(build, tmp_path):
    def process_batch(self, batch):
        if any(item.value == 250 for item in batch):
            os._exit(1)
        return [{"n": item.value} for item in batch]

    assert build(squares(batch_size=64, process_batch=process_batch), count=400).rows == 399
    assert reasons(tmp_path / "out") == {"250": "ended its worker process with exit code 1"}


def test_the_schema_widens_to_hold_every_row_that_it_can(build, tmp_path):
    good = {"n": 1, "x": np.zeros((2, 3), np.float32)}
    given = [
        None,
        good,
        good | {"n": "one"},
        good | {"n": 1.5},
        good | {"x": np.zeros((2, 4), np.float32)},
        good | {"x": np.zeros((2, 3), np.float64)},
        good | {"extra": 1},
        [good, {"n": 1}],
        {"x": np.zeros((5, 3), np.uint8)},
    ]
    summary = build(squares(process=lambda self, item: given[item.value]), count=len(given))
    found = reasons(tmp_path / "out")
    assert (summary.rows, list(found)) == (8, ["2"]) and '"n"' in found["2"]
    dataset = tensormill.open_dataset(tmp_path / "out")
    assert {name: str(field) for name, field in dataset.schema.items()} == {
        "n": "float64",
        "x": "float64[*, *]",
        "extra": "int64",
    }
    assert [row["n"] for row in dataset] == [1, 1.5, 1, 1, 1, 1, 1, None] and dataset[6]["x"] is None


def test_none_and_an_empty_list_leave_a_fields_type_to_later_rows(build, tmp_path):
    given = [
        {"boxes": [], "tags": [], "score": None, "day": np.datetime64("2026-01-02")},
        {"boxes": np.ones((2, 4), np.int16), "tags": [], "score": None},
        {"boxes": np.array([]), "tags": ["a"], "score": 0.5},
        {"boxes": [], "tags": []},
    ]
    assert build(squares(process=lambda self, item: given[item.value]), count=4).rows == 4
    dataset = tensormill.open_dataset(tmp_path / "out")
    assert list(map(str, dataset.schema.values())) == ["int16[*, 4]", "list<string>", "float64", "date32"]
    assert [dataset[n]["boxes"].shape for n in range(4)] == [(0, 4), (2, 4), (0, 4), (0, 4)]


def test_a_run_of_like_exceptions_stops_the_build_and_fails_no_item(build, tmp_path):
    def process(self, item):
        return {"n": item.value if item.value < 10 else len(self.needed.read_text())}

    needed = str(tmp_path / "needed")
    pipeline = squares(process=process, needed=property(lambda self: type(tmp_path)(needed)))
    with pytest.raises(tensormill.Unfinished, match="50 items in a row failed with FileNotFoundError"):
        build(pipeline, count=200)
    assert reasons(tmp_path / "out") == {}
    (tmp_path / "needed").write_text("x")
    summary = build(pipeline, count=200)
    assert (summary.rows, summary.items.failed) == (200, 0)


def test_expected_errors_never_stop_a_build(build):
    assert build(squares(process=lambda self, item: ItemError("known")), count=120).items.failed == 120


def test_an_outage_is_tried_again_and_then_stops_the_build(build, tmp_path):
    def setup(self):
        if not (tmp_path / "licence").exists():
            raise Outage("no licence")

    pipeline = squares(setup=setup)
    with pytest.raises(tensormill.Unfinished, match="no licence\nNo item was failed"):
        build(pipeline, outage_retries=0)
    threading.Timer(0.5, (tmp_path / "licence").touch).start()
    assert build(pipeline).items.built == 20


def test_a_build_that_stops_tears_its_pipeline_down_on_the_users_workers(build, tmp_path):
    pipeline = squares(
        process=lambda self, item: Outage("gone for good", lasting=True),
        teardown=lambda self: (tmp_path / "torn down").touch(),
    )
    with pytest.raises(tensormill.Unfinished, match="gone for good"):
        build(pipeline, outage_retries=1000)
    assert wait_until((tmp_path / "torn down").exists)


def test_a_batch_may_end_early_and_the_rest_comes_again(build, tmp_path):
    def process_batch(self, batch):
        return Columns({"n": [item.value for item in batch.items[:3]]}, done=3)

    build(squares(batch_size=64, process_batch=process_batch), count=200)
    assert column(tmp_path / "out", "n") == list(range(200))


def test_most_workers_keeps_tasks_on_one_worker_even_after_it_dies(build, tmp_path):
    def process(self, item):
        return {"pid": os.getpid()} if item.value != 30 else os._exit(1)

    build(squares(most_workers=1, process=lambda self, item: {"pid": os.getpid()}), count=60)
    assert len(set(column(tmp_path / "out", "pid"))) == 1
    assert build(squares(most_workers=1, process=process), tmp_path / "crash", count=60).rows == 59


def test_only_a_stale_stage_is_computed_again(build, tmp_path):
    def process_batch(self, batch):
        fresh = [random.random() for _ in batch]
        drawn = fresh if "draw" in batch.stale else batch.kept.columns["drawn"].to_pylist()
        return Columns({"drawn": drawn, "power": [x**self.settings.power for x in drawn]})

    def stages(self):
        return [Stage("draw", {}, ("drawn",)), Stage("raise", {"power": self.settings.power}, ("power",), ("draw",))]

    pipeline = squares(batch_size=8, process_batch=process_batch, stages=stages)
    build(pipeline)
    drawn = column(tmp_path / "out", "drawn")
    build(pipeline, power=3, overwrite=True)
    assert column(tmp_path / "out", "power") == [x**3 for x in drawn]


def test_a_combiner_is_redone_when_the_rows_change_and_only_then(build, tmp_path):
    def shares(stored, work):
        (tmp_path / f"ran-{random.random()}").touch()
        sums = work.map("sum", lambda span: sum(stored.read(*span).columns["n"].to_pylist()), stored.ranges())
        yield {"share": stored.read(0, len(stored)).columns["n"].to_numpy() / sum(sums)}

    pipeline = squares(combiners=lambda self: [Combiner("shares", {"share": Field("float64")}, shares)])
    for count in (3, 3, 5):
        build(pipeline, count=count)
    assert column(tmp_path / "out", "share") == [0, 0.1, 0.2, 0.3, 0.4]
    assert len(list(tmp_path.glob("ran-*"))) == 2


def test_an_item_export_follows_its_items(build, tmp_path):
    export = ItemExport(lambda key: f"each/{key}.txt", lambda rows, info: [str(rows.columns["power"][0]).encode()])
    pipeline = squares(exports=lambda self: {"text": export}, usual_exports=lambda self: ["text"])
    build(pipeline)
    inode = (tmp_path / "out/each/3.txt").stat().st_ino
    (tmp_path / "out/each/4.txt").unlink()
    build(pipeline, count=19)
    assert {path.stem: path.read_text() for path in (tmp_path / "out/each").iterdir()} == {
        str(n): str(n * n) for n in range(19)
    }
    assert (tmp_path / "out/each/3.txt").stat().st_ino == inode


@pytest.mark.parametrize(
    ("items", "message"),
    [
        ([], "found no items"),
        ([Item("a"), Item("a")], 'two items have the key "a"'),
        (["a"], "Give tensormill.Item"),
        ([Item("a", object())], 'item "a": it holds a object'),
    ],
)
def test_bad_items_are_refused_before_anything_is_written(build, tmp_path, items, message):
    with pytest.raises(Refused, match=message):
        build(squares(items=lambda self: items))
    assert not (tmp_path / "out").exists()


def test_check_pipeline_passes_a_sound_pipeline(client):
    assert tensormill.check_pipeline(squares(), client, count=1000).rows == 100


@pytest.mark.parametrize(
    ("members", "message"),
    [
        ({"process": lambda self, item: {"n": 1, "noise": random.random()}}, 'item "0" gave other values of noise '),
        (
            {"process": lambda self, item: {"seen": next(self.__dict__.setdefault("seen", itertools.count()))}},
            "gave other values of seen ",
        ),
        ({"items": lambda self: [Item("a", random.random())]}, "built again though nothing changed"),
        ({"process": lambda self, item: 1 / 0}, "nothing was checked. 0: ZeroDivisionError"),
    ],
)
def test_check_pipeline_names_what_is_wrong(client, members, message):
    with pytest.raises(AssertionError, match=message):
        tensormill.check_pipeline(squares(**members), client)
