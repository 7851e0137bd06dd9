"""Inferred and declared schemas: every value is stored exactly or fails its item, whatever came before."""

import datetime as dt
import pickle
import random
from zoneinfo import ZoneInfo

import numpy as np
import pyarrow as pa
import pytest

from tensormill import Field, Ragged
from tensormill.core.worker import row_buffer
from tensormill.core.worker.conform import SchemaMisfit
from tensormill.core.worker.row_buffer import RowBuffer
from tensormill.dataset.column_types import signature_of
from tensormill.dataset.digest import row_hashes
from tensormill.dataset.nested import python_values
from tensormill.dataset.part_reader import PartReader
from tensormill.dataset.parts import write_part
from tensormill.dataset.rows import concatenate
from tensormill.dataset.signatures import fold
from tensormill.store.folder import Folder

NOON = dt.datetime(2026, 1, 1, 12)
ZONED = NOON.replace(tzinfo=ZoneInfo("America/New_York"))
FINE = np.datetime64("2026-01-01T00:00:00.123456789")
FAMILIES = [
    [0, -7, 2**53 + 1, 0.5, 0.1, float("nan"), np.float32(0.1), np.float16(3), np.uint8(200), np.int8(-3), True],
    [np.uint64(2**63 + 1), np.uint64(4), 5, np.int16(-1), 1.5],
    ["a", "", "é\0", b"a", dt.date(2026, 1, 2), 3],
    [NOON, ZONED, FINE, dt.datetime(9999, 1, 1), dt.date(2026, 1, 2)],
    [[], [1, 2], [0.5], [1, None], np.ones(2, np.float32), np.array([2**53 + 1]), np.array([True]), ["a"],
     np.ones(1, "c8")],
    [[], [[]], [[1, 2]], [[1], [2, 3]], np.ones((2, 3), "u1"), np.ones((0, 2), "f4"), np.ones((1, 2, 2)), [["a"]]],
    [{}, {"a": 1}, {"b": "x", "a": 0.5}, {"a": None}, {"c": {"d": [1, 2]}}, {"c": {"d": np.ones(2, "f4")}}, {"a": "x"}],
    [[], [{}], [{"a": 1}, None], [{"a": 0.5, "t": FINE}], [{"t": NOON}], [None]],
]  # fmt: skip


def same(given, stored):
    """Equality in Python's own exact arithmetic, where a missing key is None and an array is nested lists."""
    given, stored = (one.tolist() if isinstance(one, np.ndarray | np.number) else one for one in (given, stored))
    if isinstance(given, dict):
        return isinstance(stored, dict) and all(same(given.get(key), stored.get(key)) for key in {*given, *stored})
    if isinstance(given, list):
        return isinstance(stored, list) and len(given) == len(stored) and all(map(same, given, stored))
    return given == stored or (given != given and stored != stored)


def values_of(rows):
    fields = {name: python_values(column) for name, column in rows.columns.items()}
    fields |= {name: list(array) for name, array in rows.arrays.items()}
    return [{name: values[row] for name, values in fields.items()} for row in range(rows.count)]


def add_all(buffer, items):
    """Each item's signature, and the places of the items that were added."""
    signatures, added = [], []
    for place, rows in enumerate(items):
        try:
            signatures.append(buffer.add_rows(rows))
            added.append(place)
        except SchemaMisfit as error:
            signatures.append(error.signature)
    return signatures, added


def finished(buffer):
    schema, pieces = buffer.finish()
    return list((schema or {}).items()), [int(one) for rows in pieces for one in row_hashes(rows, schema)]


def random_items(rng):
    pools = {
        name: [None, *rng.sample(family := rng.choice(FAMILIES), rng.randint(2, min(5, len(family))))] for name in "xyz"
    }

    def row():
        return {name: rng.choice(pools[name]) for name in rng.sample("xyz", rng.randint(1, 3))}

    return [[row() for _ in range(rng.choice([1, 1, 2]))] for _ in range(8)]


@pytest.mark.parametrize("seed", range(6))
def test_any_history_gives_the_schema_failures_and_hashes_of_one_pass(seed, tmp_path, monkeypatch):
    rng, store = random.Random(seed), Folder(tmp_path)
    for trial in range(40):
        monkeypatch.setattr(row_buffer, "_LOOSE_ROWS", rng.choice([1, 3, 1000]))
        items = random_items(rng)
        # Tasks get the items in any order, each starting from what some other items gave.
        arrival, signatures, stored, start = rng.sample(range(8), 8), {}, {}, ""
        for task in (arrival[:3], arrival[3:4], arrival[4:]):
            buffer = RowBuffer(None, rng.choice(["", start]))
            found, added = add_all(buffer, [items[place] for place in task])
            signatures |= dict(zip(task, found, strict=True))
            (schema, pieces), start, first = buffer.finish(), buffer.signature, 0
            reader = PartReader(store, schema, write_part(store, f"{trial}-{task[0]}", schema, pieces))
            for place in (task[one] for one in added):
                stored[place] = reader.read(first, first := first + len(items[place])), schema
        for live in (range(8), sorted(rng.sample(range(8), 3))):
            fresh = RowBuffer(None)
            fresh_signatures, added = add_all(fresh, [items[place] for place in live])
            assert fresh_signatures == [signatures[place] for place in live]
            folded = pickle.loads(pickle.dumps(fold(filter(None, fresh_signatures))))
            winners = [place for place in live if signatures[place] and not folded.misfit(signatures[place])]
            assert winners == [live[one] for one in added]
            assert fold([folded.signature]) == folded
            rewritten = RowBuffer(None, folded.signature, final=True)
            for place in winners:
                if place in stored:
                    rewritten.add_stored(*stored[place], [signatures[place]])
                else:
                    rewritten.add_rows(items[place])
            assert finished(rewritten) == finished(fresh)
            assert finished(fresh)[0] == list(folded.schema.items())
            read = [row for rows in rewritten.finish()[1] for row in values_of(rows)]
            assert same([row for place in winners for row in items[place]], read)


COLUMNS = [
    [1, None, 2**53 + 1, 4],
    [None, 1, 2, 0.5],
    ["a", None, None, "é"],
    [None] * 4,
    [NOON, None, FINE, NOON],
    [[1, 2], [], None, [0.5]],
    [{"a": 1}, None, {"b": ["x"]}, {}],
    np.array([1, 2**63, 2**60, 3], np.uint64),
    np.array([0.1, 1, 2, np.nan], np.float32),
    np.array(["a", "b\0c", "", "d"]),
    np.array(["2026-01-01", "NaT", "NaT", "9999-01-01"], "M8[s]"),
    np.array(["2026-01-01", "NaT", "NaT", "2026-01-03"], "M8[D]"),
    np.array([FINE, "NaT", "NaT", FINE], "M8[ns]"),
    np.array([[1, 2], [3, 2**60], [5, 6], [7, 8]]),
    np.ones((4, 2, 3), ">i2"),
    Ragged(np.arange(3.0), np.array([0, 1, 2, 0])),
    Ragged(np.ones((3, 2), np.int8), np.array([0, 1, 2, 0])),
    pa.array([None, 1, 2, 2**60]),
    pa.array(["a", "b", None, "a"]).dictionary_encode(),
    pa.chunked_array([[["a"], None], [["b", None], ["c"]]]),
    pa.array([{"a": 1, "b": None}, None, {"a": None, "b": ["x"]}, {"a": 2**60, "b": []}]),
]


@pytest.mark.parametrize("column", COLUMNS, ids=range(len(COLUMNS)))
def test_columns_get_the_signatures_and_values_of_the_same_rows(column):
    rows = [{"n": 1, "x": one} for one in (column.to_pylist() if hasattr(column, "to_pylist") else column)]
    by_row, by_column = RowBuffer(None), RowBuffer(None)
    expected = [by_row.add_rows(rows[:1]), "", by_row.add_rows(rows[1:3]), by_row.add_rows(rows[3:])]
    signatures, which = by_column.add_columns({"n": np.ones(4, np.int64), "x": column}, [1, 0, 2, 1])
    assert [signatures[one] for one in which] == expected
    assert finished(by_column) == finished(by_row)


def test_columns_are_added_whole_or_not_at_all():
    buffer = RowBuffer(None)
    buffer.add_rows([{"a": 1, "b": "x"}])
    before = finished(buffer)
    with pytest.raises(SchemaMisfit, match='"b" is int64, which does not fit the schema\'s string') as raised:
        buffer.add_columns({"a": [0.5], "b": [1]}, [1])
    assert raised.value.signature == RowBuffer(None).add_rows([{"a": 0.5, "b": 1}])
    assert finished(buffer) == before


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ([0, 0.5], "float64"),
        ([np.float32(1), 0.1], "float64"),
        ([None, None], "string"),
        ([[], None], "float64[*]"),
        ([[], ["a"]], "list<string>"),
        ([np.ones((80, 3), "f4"), None, np.ones((80, 5), "f4")], "float32[*, *]"),
        ([np.ones((4, 3, 3), "u1"), np.ones((2, 5, 3), "u1")], "uint8[*, *, 3]"),
        ([[[1, 2]], [[1], [2, 3]]], "list<list<int64>>"),
        ([[{"w": "a"}], [{"at": 1}]], 'list<struct<"w": string, "at": int64>>'),
    ],
)
def test_the_schema_is_the_narrowest_that_holds_every_item(values, expected):
    assert str(fold(RowBuffer(None).add_rows([{"x": one}]) for one in values).schema["x"]) == expected


@pytest.mark.parametrize(
    "value",
    [2**63, [2**63, -1], [0.5, 2**53 + 1], [1, "a"], {1: 2}, "\ud800", 1j, {"a": np.ones(1, "c8")}, {3},
     np.timedelta64(1), np.datetime64(1, "ps"), np.ma.masked_equal([1, 2], 1), [np.ma.masked_equal([1, 2], 1)]],
    ids=ascii,
)  # fmt: skip
def test_a_value_that_no_column_holds_fails_without_a_signature(value):
    for add in (lambda one: one.add_rows([{"x": value}]), lambda one: one.add_columns({"x": [value]}, [1])):
        with pytest.raises(SchemaMisfit, match=r'^"x" ') as raised:
            add(RowBuffer(None))
        assert raised.value.signature is None


DECLARED = [
    *map(Field, ["bool", "uint8", "int64", "uint64", "float16", "float32", "float64", "string", "binary", "date32"]),
    *map(Field, ["timestamp[ms]", "timestamp[ns]", "timestamp[us, UTC]", "list<string>", "list<float64>"]),
    Field('struct<"a": float64, "b": string>'),
    *(Field(dtype, shape) for dtype in ("uint8", "float64") for shape in [(None,), (2,), (None, None), (1, None)]),
]


@pytest.mark.parametrize("field", DECLARED, ids=str)
def test_a_declared_field_stores_a_value_exactly_or_fails_its_item(field):
    stored = 0
    for value in [one for family in FAMILIES for one in family]:
        outcomes = []
        for add in (lambda one, x: one.add_rows([{"x": x}]), lambda one, x: one.add_columns({"x": [x]}, [1])):
            try:
                add(buffer := RowBuffer({"x": field}), value)
            except SchemaMisfit:
                outcomes.append(None)
                continue
            rounded = type(value) is float and field.dtype in ("float16", "float32")
            assert same(
                np.dtype(field.dtype).type(value) if rounded else value, values_of(buffer.finish()[1][0])[0]["x"]
            )
            outcomes.append(finished(buffer))
            stored += 1
        assert outcomes[0] == outcomes[1], value
    assert stored


@pytest.mark.parametrize(("field", "value"), [(Field("float16"), 1e5), (Field("float32", (None,)), [1e300])])
def test_rounding_into_a_declared_float_never_overflows(field, value):
    with pytest.raises(SchemaMisfit):
        RowBuffer({"x": field}).add_rows([{"x": value}])


def test_a_final_schema_does_not_widen():
    buffer = RowBuffer(None, RowBuffer(None).add_rows([{"x": 1}]), final=True)
    for row in ({"x": 0.5}, {"x": 1, "y": 1}):
        with pytest.raises(SchemaMisfit) as raised:
            buffer.add_rows([row])
        assert raised.value.signature == RowBuffer(None).add_rows([row])


def test_rows_of_format_1_keep_their_schema_and_can_still_widen():
    buffer = RowBuffer(None)
    buffer.add_rows([{"n": 1, "none": None, "empty": [], "x": np.ones((2, 3), "f4"), "tags": ["a"], "at": NOON}])
    schema, pieces = buffer.finish()
    assert fold([signature_of(schema)]).schema == schema
    assert signature_of(schema, concatenate(pieces)) == buffer.signature
    fraction = RowBuffer(None).add_rows([{"n": 0.5}])
    assert "beyond 2**53" in fold([signature_of(schema)]).misfit(fraction)


def test_only_the_engine_adds_hidden_fields():
    with pytest.raises(SchemaMisfit, match="reserved"):
        RowBuffer(None).add_rows([{"__group__": "a"}])
    assert RowBuffer(None, hidden=["__group__"]).add_rows([{"__group__": "a"}]) == '{"__group__":"string"}'


def test_an_item_with_more_text_than_a_column_holds_fails_by_name(monkeypatch):
    monkeypatch.setattr(row_buffer, "MOST_COLUMN_BYTES", 1000)
    with pytest.raises(SchemaMisfit, match=r'"text" takes .* GiB in this item'):
        RowBuffer(None).add_rows([{"text": "é" * 300}] * 2)
    RowBuffer(None).add_rows([{"array": np.zeros(2000)}])
