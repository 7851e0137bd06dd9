"""The row rules, and the fast readers against their plain twins."""

import datetime

import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fuzz import episodes_rows
from made.episodes import as_plain, json_lines, plain_jsonl, plain_stamp
from tensormill.episodes.spec.model import Stream
from tensormill.episodes.streams import json_columns, jsonl
from tensormill.episodes.streams.archive_csv import read_native_csv
from tensormill.episodes.streams.jsonl import read_jsonl
from tensormill.episodes.streams.readings import in_order
from tensormill.episodes.streams.timestamps import stamps_of

STREAM = Stream("s", "t", "ns", fields=("v",))
REGULAR = [b'{"t":%d,"v":%d,"s":"x"}' % (k, k) for k in range(100)]


@pytest.fixture(params=["as installed", "without the kernel"])
def either_path(request, monkeypatch):
    if request.param == "without the kernel":
        monkeypatch.setattr(json_columns, "Scanner", None)


@settings(max_examples=300)
@given(st.randoms(use_true_random=True))
def test_fast_readers_agree_with_plain_twins_on_damaged_rows(rng):
    episodes_rows.once(rng)


@pytest.mark.parametrize(
    "value",
    b"01 -01 +1 1. .5 1.e3 1.E3 0x1F - 1e inf nan 1_0 1x2 -0 1e3 1E-3 1e999 null true NaN -Infinity [1]".split()
    + b'"7" 1}{"t":2'.split(),
)
def test_one_odd_value_among_regular_lines_is_read_as_a_parser_would(value, either_path):
    data = b"\n".join([*REGULAR[:90], b'{"t":90,"v":%b,"s":"x"}' % value, *REGULAR[91:]])
    assert as_plain(read_jsonl(data, STREAM)) == plain_jsonl(data, STREAM)


@pytest.mark.parametrize("text", [b'a"b', b"a\\", b"a\tb", b"\xff", b'a\\"b', b'","v":"', "é".encode(), b""])
def test_odd_text_among_regular_lines_is_read_as_a_parser_would(text, either_path):
    data = b"\n".join([*REGULAR[:90], b'{"t":90,"v":1,"s":"%b"}' % text, *REGULAR[91:]])
    assert as_plain(read_jsonl(data, STREAM)) == plain_jsonl(data, STREAM)


def test_rows_keep_their_order_across_blocks(monkeypatch, either_path):
    monkeypatch.setattr(jsonl, "_BLOCK_BYTES", 4000)
    data = json_lines({"t": k, "v": k, "p": "a"} if k % 3 else {"p": 1, "v": -k, "t": k} for k in range(1000))
    readings = read_jsonl(data, Stream("s", "t", "ns", fields=("v",), label="p"))
    assert readings.t_ns.tolist() == list(range(1000))
    assert readings.values[0].tolist() == [k if k % 3 else -k for k in range(1000)]
    assert readings.labels.to_pylist() == ["a" if k % 3 else "1" for k in range(1000)]


def test_the_last_row_with_a_stamp_wins_even_where_it_is_null():
    readings = in_order(read_jsonl(b'{"t":2,"v":1}\n{"t":1,"v":2}\n{"t":2,"v":null}\n', STREAM), STREAM)
    assert as_plain(readings)[0] == [(1, [2.0]), (2, [None])]
    assert sorted(readings.faults) == ["duplicate_stamps:s", "out_of_order:s"]


def test_a_line_nested_too_deeply_is_one_bad_row(either_path):
    data = b'{"t":1,"v":' + b"[" * 100_000 + b"]" * 100_000 + b'}\n{"t":2,"v":3}'
    assert as_plain(read_jsonl(data, STREAM)) == ([(2, [3.0])], True)


def test_csv_in_an_archive_guesses_nothing():
    stream = Stream("s", "t", "s", delimiter=";", fields=("a;b", "V"))
    data = b'\xef\xbb\xbf\r\nt;"a;b";v\r\n1;"2.5";1\r\n\r\n2;1,5;1\r\n3;TRUE;1\r\n4;1\r\n'
    rows = [(10**9, [2.5, None]), (2 * 10**9, [None, None]), (3 * 10**9, [1.0, None])]
    assert as_plain(read_native_csv(data, stream)) == (rows, True)


@given(
    st.lists(st.integers(-(2**64), 2**64) | st.integers(-(10**10), 10**10) | st.floats() | st.floats(-1e10, 1e10)),
    st.sampled_from(["ns", "us", "ms", "s"]),
)
def test_numeric_stamps_agree_with_exact_arithmetic(values, unit):
    t_ns, good = stamps_of(pa.array(map(repr, values), pa.string()), unit)
    assert [int(t) if ok else None for t, ok in zip(t_ns, good, strict=True)] == [plain_stamp(v, unit) for v in values]


@given(st.lists(st.tuples(st.datetimes(), st.sampled_from("T "), st.none() | st.integers(-720, 840))))
def test_iso_stamps_agree_with_the_standard_library(moments):
    texts, expected = [], []
    for moment, separator, minutes in moments:
        zoned = moment.replace(tzinfo=datetime.timezone(datetime.timedelta(minutes=minutes or 0)))
        texts.append((moment if minutes is None else zoned).isoformat(separator))
        microseconds = (zoned - datetime.datetime(1970, 1, 1, tzinfo=datetime.UTC)) // datetime.timedelta(
            microseconds=1
        )
        expected.append(plain_stamp(microseconds, "us"))
    t_ns, good = stamps_of(pa.array(texts, pa.string()), "iso")
    assert [int(t) if ok else None for t, ok in zip(t_ns, good, strict=True)] == expected


def test_only_iso_8601_is_a_stamp_in_an_archive():
    texts = ["1970-01-01T00:00:01.000000001Z", "19700101T000002", "13/01/1970 00:00", "1970-02-30 00:00:00", None]
    t_ns, good = stamps_of(pa.array(texts), "iso")
    assert (t_ns[good].tolist(), good.tolist()) == ([10**9 + 1, 2 * 10**9], [True, True, False, False, False])
