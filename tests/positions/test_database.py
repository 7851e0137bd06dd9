import contextlib
import os
import sqlite3

import numpy as np
import pyarrow.parquet as pq
import pytest

from made.positions import FENS, exported, fens, write_network, write_table
from tensormill import Refused
from tensormill.dataset.manifest import dataset_store
from tensormill.dataset.status import failures
from tensormill.positions.sources.database import Database


@pytest.fixture
def net(tmp_path):
    return write_network(tmp_path / "net.onnx")


def load(path, table="sampled_positions"):
    source = Database(path, table)
    return source.load(list(source.items()))


@pytest.mark.parametrize("mode", ["delete", "wal"])
def test_only_added_and_edited_rows_are_computed(build, tmp_path, net, mode):
    rows = [(2 * number, fen, "a") for number, fen in enumerate(fens(40))]
    db = write_table(tmp_path / "p.sqlite", "id INTEGER PRIMARY KEY, fen TEXT, note TEXT", rows)
    with contextlib.closing(sqlite3.connect(db, isolation_level=None)) as writer:
        writer.execute(f"PRAGMA journal_mode = {mode}")
        build("positions", db=db, onnx=net)
        assert build("positions", db=db, onnx=net).items.built == 0
        before = db.stat()
        writer.execute("INSERT INTO sampled_positions VALUES (11, ?1, 'b'), (500, ?1, NULL)", [FENS[3]])
        writer.execute("UPDATE sampled_positions SET fen = ? WHERE id = 20", [FENS[2]])
        writer.execute("UPDATE sampled_positions SET note = 'c' WHERE id = 30")
        writer.execute("DELETE FROM sampled_positions WHERE id = 4")
        os.utime(db, ns=(before.st_atime_ns, before.st_mtime_ns))
        again = build("positions", db=db, onnx=net)
        fresh = build("positions", tmp_path / "fresh", db=db, onnx=net)
    assert (again.items.built, again.items.reused, again.digest) == (4, 37, fresh.digest)
    (table, tensors), (fresh_table, fresh_tensors) = exported(tmp_path / "out"), exported(tmp_path / "fresh")
    assert table == fresh_table
    assert np.array_equal(tensors["policy"], fresh_tensors["policy"])


def test_bad_fens_fail_by_id_and_awkward_columns_get_one_schema(build, tmp_path, net):
    columns = "id INTEGER PRIMARY KEY, FEN, material, sample_idx, policy, empty REAL, mixed, number, onnx_eval_json"
    rows = [
        (1, FENS[0], 5, 9, "p", None, None, 1, "{}"),
        (2, None, 5, 9, "p", None, 0, 1, "{}"),
        (3, FENS[1], 6, 8, "q", None, 7, 2, "{}"),
        (5, "not a fen", 5, 9, "p", None, 0, 1, "{}"),
        (8, FENS[2], 7, 7, "r", None, "seven", 2.5, "{}"),
    ]
    summary = build("positions", db=write_table(tmp_path / "p.sqlite", columns, rows), onnx=net, parquet_shard_rows=1)
    failed = {failure["key"]: failure["reason"] for failure in failures(dataset_store(tmp_path / "out"))}
    assert (summary.items.failed, list(failed), failed["2"]) == (2, ["2", "5"], "invalid FEN: it is NULL")
    schemas = [pq.read_schema(path) for path in (tmp_path / "out" / "parquet").iterdir()]
    assert schemas == [schemas[0]] * 3
    table, _ = exported(tmp_path / "out")
    assert table.select(range(15, table.num_columns)).to_pydict() == {
        "source_material": [5, 6, 7],
        "source_sample_idx": [9, 8, 7],
        "source_policy": ["p", "q", "r"],
        "empty": [None] * 3,
        "mixed": [None, "7", "seven"],
        "number": [1.0, 2.0, 2.5],
    }
    assert (table["sample_idx"].to_pylist(), table["db_id"].to_pylist()) == ([0, 1, 2], [1, 3, 8])


@pytest.mark.parametrize(
    ("columns", "ids"),
    [("id INTEGER PRIMARY KEY", [-5, 0, 2**62]), ("id", [1, 2, 10]), ("id TEXT PRIMARY KEY", ["a", "b'", "é"])],
)
def test_any_table_with_id_and_fen_is_read_in_order_of_id(tmp_path, columns, ids):
    rows = list(zip(ids, FENS, [b"\xff", "text", 2**60], strict=False))
    path = write_table(tmp_path / "a ?#%.db", f'{columns}, fen, "x""; --"', rows[::-1], '"my ""games"""')
    loaded = load(path, 'My "games"')
    assert (loaded.ids.to_pylist(), list(loaded.fens)) == (ids, FENS[:3])
    assert loaded.columns['x"; --'].to_pylist() == [b"\xff", b"text", b"%d" % 2**60]


def test_an_indexed_table_is_listed_range_by_range_and_items_do_not_carry_their_rows(tmp_path):
    path = write_table(tmp_path / "p.db", "id INTEGER PRIMARY KEY, fen", [(3 * n, FENS[0]) for n in range(9000)])
    before = path.read_bytes()
    assert [item.value for item in Database(path, "sampled_positions").items()] == list(range(0, 27_000, 3))
    assert (path.read_bytes(), os.listdir(tmp_path)) == (before, ["p.db"])


def test_a_row_that_changes_after_it_was_listed_is_not_built_under_its_old_version(tmp_path):
    path = write_table(tmp_path / "p.db", "id INTEGER PRIMARY KEY, fen", list(enumerate(FENS)))
    source = Database(path, "sampled_positions")
    items = list(source.items())
    with contextlib.closing(sqlite3.connect(path)) as writer, writer:
        writer.execute("UPDATE sampled_positions SET fen = ? WHERE id = 2", [FENS[0]])
    loaded = source.load(items)
    assert loaded.ids.to_pylist() == [0, 1, 3, 4, 5]
    assert "during the build" in loaded.rejected[2].reason


@pytest.mark.parametrize(
    ("columns", "rows", "table", "message"),
    [
        ("id, fen", [(1, "")], "sampled_position", 'did you mean "sampled_positions"'),
        ("id, fens", [(1, "")], "sampled_positions", 'no column "fen"; did you mean "fens"'),
        ("id, fen", [(1, ""), (1, "")], "sampled_positions", "the id of 2 of the rows is 1"),
        ("id, fen", [(None, "")], "sampled_positions", "the id of 1 of the rows is NULL"),
    ],
)
def test_a_table_that_cannot_be_used_is_refused(tmp_path, columns, rows, table, message):
    with pytest.raises(Refused, match=message):
        Database(write_table(tmp_path / "p.db", columns, rows), table)


def test_a_file_that_is_no_database_is_refused(tmp_path):
    (tmp_path / "p.db").write_text(FENS[0])
    with pytest.raises(Refused, match="--input"):
        Database(tmp_path / "p.db", "sampled_positions")
