"""An inferred schema depends on the items alone, and not on what was built before."""

import json

import pytest

import tensormill
from made.numbers import calls
from scripted import Script
from tensormill.dataset.manifest import dataset_store
from tensormill.dataset.status import failures


@pytest.fixture
def values(quick, tmp_path):
    """Builds a file for each value. Checks against a fresh build, and gives the field, its values and the calls."""
    (tmp_path / "raw").mkdir()
    log = tmp_path / "calls.log"

    def load(path):
        with open(log, "a") as file:
            file.write(path.stem + "\n")
        return {"v": json.loads(path.read_text())}

    def build(listed, **settings):
        for number, value in enumerate(listed):
            (tmp_path / "raw" / f"{number:02}").write_text(json.dumps(value))
        settings |= {"inputs": tmp_path / "raw", "function": load}
        summary, called = quick("files", Script(slots=3), **settings), calls(log)
        assert summary.digest == quick("files", Script(slots=1), tmp_path / summary.digest, **settings).digest
        calls(log)
        dataset = tensormill.open_dataset(tmp_path / "out")
        return str(dataset.schema["v"]), [row["v"] for row in dataset], len(called)

    return build


def test_a_trial_with_limit_does_not_settle_the_schema(values):
    listed = [None] * 20 + [0, 0.5] * 5
    assert values(listed, limit=10) == ("string", [None] * 10, 10)
    assert values(listed) == ("float64", listed, 20)


def test_the_schema_widens_and_narrows_without_calling_the_function_again(values):
    assert values([1] * 20) == ("int64", [1] * 20, 20)
    assert values([1] * 19 + [0.5]) == ("float64", [1] * 19 + [0.5], 1)
    assert values([1] * 20) == ("int64", [1] * 20, 1)


def test_of_types_that_cannot_share_a_column_the_first_wins(values, tmp_path):
    rest = [["cat"], "bird"] * 8
    assert values([["dog"], *rest])[:2] == ("list<string>", [["dog"], *[["cat"]] * 8])
    assert values(["dog", *rest])[:2] == ("string", ["dog", *["bird"] * 8])
    assert {one["kind"] for one in failures(dataset_store(tmp_path / "out"))} == {"SchemaMisfit"}
    assert values(["dog", *rest], checksum=True)[2] == 0
