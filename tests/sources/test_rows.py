import datetime
import decimal
import json
import math
import os

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import tensormill
from made.tables import TABLE_FORMS, documents, write_table
from tensormill import Refused, Unfinished, open_dataset
from tensormill.dataset.manifest import dataset_store
from tensormill.dataset.status import failures
from tensormill.sources import content_hash
from tensormill.sources.tabular.source import RowSource

pytestmark = pytest.mark.usefixtures("small_blocks")


def length(row):
    return {"length": len(row["text"]) + row["n"]}


def lengths(batch):
    return {"length": np.array([len(text) for text in batch["text"]]) + batch["n"]}


def shown(row):
    return {"row": repr(row)}


def reasons(tmp_path):
    return {item["key"]: item["reason"] for item in failures(dataset_store(tmp_path / "out"))}


@pytest.mark.parametrize("key", ["id", None])
@pytest.mark.parametrize("form", TABLE_FORMS)
def test_only_edited_and_new_rows_are_computed_and_the_result_is_a_fresh_builds(quick, tmp_path, form, key):
    rows, path = documents(60), tmp_path / f"docs.{form}"
    write_table(path, rows, 25)
    quick("map", rows=path, key=key, function=lengths, batch_size=16, keep="id")
    for place in (0, 26, 59):
        rows[place]["text"] = "edited"
    rows = [*documents(1, 100), *rows, *documents(10, 60)]
    write_table(path, rows, 25)
    summary = quick("map", rows=path, key=key, function=lengths, batch_size=16, keep="id")
    assert (summary.items.built, summary.items.reused) == (14, 57)
    assert list(open_dataset(tmp_path / "out")) == [{"id": row["id"], **length(row)} for row in rows]
    assert summary.digest == quick("map", out_dir=tmp_path / "fresh", rows=path, function=length, keep="id").digest


@pytest.mark.parametrize("form", ["parquet", "jsonl"])
def test_a_large_file_has_several_blocks_and_only_a_changed_one_is_listed(quick, tmp_path, monkeypatch, form):
    rows, path, listed, plain = documents(60), tmp_path / f"docs.{form}", [], RowSource.list
    monkeypatch.setattr(RowSource, "list", lambda self, block: listed.append(block) or plain(self, block))
    quick("map", rows=write_table(path, rows, 20), key="id", function=length)
    assert len(listed) >= 3
    listed.clear()
    rows[30]["text"] = rows[30]["text"].upper()
    assert quick("map", rows=write_table(path, rows, 20), key="id", function=length).items.built == 1
    assert len(listed) == 1


@pytest.mark.parametrize("form", TABLE_FORMS)
def test_equal_rows_are_all_kept_and_fall_on_one_side_of_a_split(quick, tmp_path, form):
    quick("map", rows=write_table(tmp_path / f"docs.{form}", documents(20) * 3), function=length, keep="id")
    dataset = open_dataset(tmp_path / "out")
    first = dataset.column("__item__")[0]
    assert list(dataset.column("__item__")[::20]) == [first, f"{first}#2", f"{first}#3"]
    one, other = (set(side.column("id")) for side in dataset.split({"a": 0.5, "b": 0.5}).values())
    assert one and other and not one & other


@pytest.mark.parametrize(
    ("form", "places"),
    [("parquet", "row 3 and docs.parquet, row 41"), ("jsonl", "line 3 and docs.jsonl, line 41"), ("csv", "line 4 and")],
)
def test_a_repeated_or_unknown_key_is_refused_with_its_place(quick, tmp_path, form, places):
    path = write_table(tmp_path / f"docs.{form}", [*documents(40), *documents(1, 2)], 25)
    with pytest.raises(Refused, match=f'key "d2" .*{places}'):
        quick("map", rows=path, key="id", function=length)
    with pytest.raises(Refused, match=f'docs.{form}: no column "idd" for --key; did you mean "id"'):
        quick("map", rows=path, key="idd", function=length)


@pytest.mark.parametrize(("form", "place"), [("parquet", "row 31"), ("jsonl", "line 31"), ("csv", "line 32")])
def test_a_row_without_its_key_fails_alone(quick, tmp_path, form, place):
    rows = documents(40)
    rows[30]["id"] = None
    path = write_table(tmp_path / f"docs.{form}", rows, 25)
    assert quick("map", rows=path, key="id", function=lengths, batch_size=8).rows == 39
    assert reasons(tmp_path) == {f"docs.{form}, {place}": 'no value in "id", the --key'}


@pytest.mark.parametrize("key", ["id", None])
def test_a_broken_line_costs_only_itself_and_is_named_where_it_now_is(quick, tmp_path, key):
    lines, path = [json.dumps(row).encode() for row in documents(40)], tmp_path / "docs.jsonl"
    lines[30:30] = [b'{"id": "cut', b"", b"[1]", b'{"id": "\xff"}']
    for above in (0, 1):
        path.write_bytes(b"\xef\xbb\xbf" + b"\r\n".join([b""] * above + lines))
        assert quick("map", rows=path, key=key, function=lengths, batch_size=8, encoding="utf-8").rows == 40
        assert {key: reason[:15] for key, reason in reasons(tmp_path).items()} == {
            f"docs.jsonl, line {31 + above}": "not valid JSON ",
            f"docs.jsonl, line {33 + above}": "not a JSON obje",
            f"docs.jsonl, line {34 + above}": "not valid UTF-8",
        }


def test_a_csv_has_typed_columns_and_keys_as_written_and_loses_only_its_bad_line(quick, tmp_path):
    (tmp_path / "t.csv").write_text('ID;price;note\n007;1,5;"two\nlines"\n8;2;x;y\n9;;\n')
    quick("map", rows=tmp_path / "t.csv", key="id", function=shown)
    assert [tuple(row.values()) for row in open_dataset(tmp_path / "out").pick(["__item__", "row"])] == [
        ("007", repr({"id": "007", "price": 1.5, "note": "two\nlines"})),
        ("9", repr({"id": "9", "price": None, "note": None})),
    ]
    assert list(reasons(tmp_path)) == ["t.csv, line 4"]


@pytest.mark.parametrize("batch_size", [1, 2, 5])
def test_a_json_value_does_not_depend_on_the_rows_beside_it(quick, tmp_path, batch_size):
    rows = [{"x": 1}, {"x": 1.5, "y": "a"}, {"x": 2**70}, {"x": math.inf}, {"x": None, "y": {"z": [1]}}]

    def seen(batch):
        return {"seen": list(map(repr, zip(batch["x"], batch["y"], strict=True)))}

    quick("map", rows=write_table(tmp_path / "t.jsonl", rows), function=seen, batch_size=batch_size)
    assert list(open_dataset(tmp_path / "out").column("seen")) == [repr((row["x"], row.get("y"))) for row in rows]


def test_a_json_file_written_with_other_spaces_has_the_same_rows_but_a_renamed_column_does_not(quick, tmp_path):
    path = write_table(tmp_path / "t.jsonl", documents(5))
    quick("map", rows=path, key="id", function=shown)
    path.write_text("\n".join(json.dumps(row, separators=",:", ensure_ascii=False) for row in documents(5)))
    assert quick("map", rows=path, key="id", function=shown).items.built == 0
    path.write_text(path.read_text().replace('"n"', '"m"'))
    assert quick("map", rows=path, key="id", function=shown).items.built == 5


def test_an_array_of_rows_is_read_whatever_its_file_is_named(quick, tmp_path):
    path = write_table(tmp_path / "t.json", documents(30)).rename(tmp_path / "t.jsonl")
    assert quick("map", rows=path, function=length).rows == 30


COLUMNS = {
    "small": pa.array([1, None, 3], pa.int8()),
    "huge": pa.array([2**63, 1, 0], pa.uint64()),
    "single": pa.array([0.5, 1.5, None], pa.float32()),
    "flag": pa.array([True, False, None]),
    "label": pa.array(["a", None, "b"]).dictionary_encode(),
    "raw": pa.array([b"ab", b"cd", None], pa.binary(2)),
    "day": pa.array([datetime.date(2020, 1, 1), None, datetime.date(2021, 1, 1)]),
    "time": pa.array([1, 2000, None], pa.timestamp("ns", "UTC")),
    "money": pa.array([decimal.Decimal("1.10"), None, decimal.Decimal("2.20")]),
    "vector": pa.array([[1, 2], [3, 4], [5, 6]], pa.list_(pa.float32(), 2)),
    "words": pa.array([["a", "b"], [], None], pa.large_list(pa.large_string())),
    "meta": pa.array([{"a": 1, "b": "x"}, {"a": None, "b": None}, None]),
    "counts": pa.array([[("a", 1)], [], None], pa.map_(pa.string(), pa.int64())),
}


@pytest.mark.parametrize("name", COLUMNS)
def test_a_values_hash_is_its_own_and_differs_from_other_values(name):
    column = COLUMNS[name]
    hashes = content_hash.of_column(column).tolist()
    assert len(set(hashes)) == 3
    assert [content_hash.of_column(column.take([place])).item() for place in range(3)] == hashes
    assert content_hash.of_column(column[1:]).tolist() == hashes[1:]


def test_kept_columns_keep_their_types_with_and_without_batches(quick, tmp_path):
    pq.write_table(pa.table(COLUMNS | {"__index_level_0__": [0, 1, 2]}), tmp_path / "t.parquet")
    one = quick("map", rows=tmp_path / "t.parquet", function=lambda row: {}, keep="all")
    other = quick(
        "map", None, tmp_path / "b", rows=tmp_path / "t.parquet", function=lambda b: {}, keep="all", batch_size=2
    )
    assert (one.rows, one.digest) == (3, other.digest)
    schema = {name: str(field) for name, field in open_dataset(tmp_path / "out").schema.items()}
    assert list(schema) == list(COLUMNS)
    assert [schema[name] for name in ("small", "huge", "single", "vector")] == [
        "int8",
        "uint64",
        "float32",
        "float32[*]",
    ]


def test_a_file_that_changes_during_the_build_stops_it_and_fails_no_row(quick, tmp_path):
    path = write_table(tmp_path / "docs.jsonl", documents(40))

    def touching(row):
        os.utime(path, (1, 1))
        return length(row)

    with pytest.raises(Unfinished, match="changed while the build was reading it"):
        quick("map", rows=path, key="id", function=touching)
    assert quick("map", rows=path, key="id", function=touching).rows == 40


def test_a_cut_parquet_file_is_refused_by_name(quick, tmp_path):
    path = write_table(tmp_path / "docs.parquet", documents(40))
    path.write_bytes(path.read_bytes()[:-20])
    with pytest.raises(Refused, match=r"docs.parquet: not a whole Parquet file"):
        quick("map", rows=path, function=length)


def test_a_users_pipeline_can_name_a_source(quick, tmp_path):
    class Lengths(tensormill.Pipeline):
        source, batch_size = tensormill.sources.rows(write_table(tmp_path / "d.parquet", documents(9)), key="id"), 4

        def process_batch(self, batch):
            return tensormill.Columns(batch.source_fields(["id"]) | lengths(batch.columns()))

    quick(Lengths)
    assert list(open_dataset(tmp_path / "out")) == [{"id": row["id"], **length(row)} for row in documents(9)]


@pytest.mark.parametrize("cell", ["Total", "#DIV/0!", "(2.5)", "2.5-", "m/s"])
def test_a_cell_that_turns_a_column_of_numbers_into_text_is_named(quick, tmp_path, caplog, cell):
    (tmp_path / "t.csv").write_text(f"code,text,speed\n007,a,1.5\n008,12,2\n009,b,{cell}\n")
    quick("map", rows=tmp_path / "t.csv", function=dict)
    assert tensormill.open_dataset(tmp_path / "out")[0] == {"code": "007", "text": "a", "speed": "1.5"}
    (warning,) = [message for message in caplog.messages if "read as text" in message]
    assert f'line 4, column "speed": "{cell}" is not a number' in warning
