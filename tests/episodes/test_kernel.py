"""The compiled reader of JSON lines against its plain twin, and builds on an install that lacks it."""

import json
import pickle
import random

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fuzz import json_kernel
from made.episodes import json_lines, members, spec, write_episode
from needs import need
from scripted import Script
from tensormill.episodes import open_episode, tensor_windows
from tensormill.episodes.spec.model import Stream
from tensormill.episodes.streams import json_columns, jsonl

STREAM = Stream("s", "t", "ns", fields=("v", "q.1", "°C"), label="state")

KEYS = st.sampled_from(["v", "q", "1", "°C", "state"]) | st.text(max_size=2)
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner, max_size=3),
    max_leaves=5,
)


@pytest.fixture(scope="module")
def kernel():
    need(json_columns.Scanner, "the kernel is not compiled; run python hatch_build.py")


def left_for_parser(data, stream=STREAM):
    return [data[start:].partition(b"\n")[0] for start in json_columns.scan(memoryview(data), stream)[2]]


@given(st.lists(st.tuples(st.integers(-(2**62), 2**62), st.dictionaries(KEYS, VALUES)), max_size=5), st.booleans())
def test_the_kernel_reads_any_row_itself_and_as_its_twin_does(kernel, rows, escaped):
    data = "".join(json.dumps(row | {"t": t}, ensure_ascii=escaped) + "\n" for t, row in rows).encode() + b"\n"
    assert json_kernel.check(data, STREAM).t_ns.tolist() == [t for t, _ in rows]
    assert left_for_parser(data) == []


@settings(max_examples=500)
@given(st.randoms(use_true_random=True))
def test_the_kernel_agrees_with_its_twin_on_odd_and_damaged_lines(kernel, rng):
    json_kernel.once(rng)


def test_each_number_is_the_float_that_python_reads(kernel):
    rng = random.Random(0)
    edges = "5e-324 2.2250738585072011e-308 1.7976931348623157e308 1e309 9007199254740993 1e23 -0.0 0e999 0.1"
    texts = [*edges.split(), *(json_kernel.number(rng) for _ in range(50_000))]
    data = "".join(f'{{"t":0,"v":{text}}}\n' for text in texts).encode()
    _, readings, others = json_columns.scan(memoryview(data), STREAM)
    assert others == []
    assert list(map(float.hex, readings.values[0].tolist())) == [float(json.loads(text)).hex() for text in texts]


@pytest.mark.parametrize(
    "line", [b'{"t":1,"q":[1,2],"q":3}', b'{"t":1,"v":1,"\\u0076":2}', b'{"t":9223372036854775807}']
)
def test_repeated_keys_and_extreme_stamps_are_left_for_the_parser_and_keep_their_place(kernel, line):
    data = b'{"t":7,"v":5}\n' + line + b'\n{"t":8,"v":6}\n'
    assert left_for_parser(data) == [line]
    assert json_kernel.check(data, STREAM).t_ns.tolist() == [7, json.loads(line)["t"], 8]


def test_a_line_that_is_cut_at_any_byte_is_one_bad_row(kernel):
    line = '{"t":1,"v":-1.5e+3,"q":[true,null,-Infinity],"°C":{},"state":"😀\\u00e9\\n"}'.encode()
    for stop in range(1, len(line)):
        readings = json_kernel.check(line + b"\n" + line[:stop], STREAM)
        assert (len(readings), list(readings.faults)) == (1, ["bad_rows:s"])


def test_iso_stamps_stay_on_the_fast_path_unless_they_hold_an_escape(kernel):
    escaped = b'{"t":"1970-01-01T01:00:02\\u002B01:00"}'
    data, stream = b'{"t":"1970-01-01T00:00:01Z"}\n' + escaped + b"\n", Stream("s", "t", "iso")
    assert left_for_parser(data, stream) == [escaped]
    assert json_kernel.check(data, stream).t_ns.tolist() == [10**9, 2 * 10**9]


def test_two_spellings_of_one_list_index_both_get_its_value():
    readings = jsonl.read_jsonl(json_lines([{"t": 1, "q": [4, 5]}]), Stream("s", "t", "ns", fields=("q.1", "q.01")))
    assert readings.values.tolist() == [[5], [5]]


def test_the_kernel_refuses_text_and_arrays_that_it_could_overrun(kernel):
    with pytest.raises(ValueError, match="ends in LF"):
        json_columns.scan(memoryview(b'{"t":1'), STREAM)
    scanner = json_columns.Scanner(b'{"t":1,"v":2}\n', json_columns._tree("t", ("v",), None), 1)
    with pytest.raises(IndexError):
        scanner.read(np.empty(1, np.int64), np.empty(1, np.int64), np.empty((0, 1)), np.empty((2, 1, 2), np.int64))


def test_without_the_kernel_a_build_gives_the_same_rows_and_says_so_once(kernel, quick, tmp_path, monkeypatch):
    for name in "abc":
        write_episode(tmp_path / f"store/lab/{name}.tar.zst", members(name))
    (tmp_path / "channels.json").write_text(json.dumps(spec()))
    inputs = {"store": tmp_path / "store", "channels": tmp_path / "channels.json"}
    scripts = Script(), Script()
    fast = quick("episodes", scripts[0], out_dir=tmp_path / "fast", **inputs)
    monkeypatch.setattr(json_columns, "Scanner", None)
    slow = quick("episodes", scripts[1], out_dir=tmp_path / "slow", **inputs)
    assert slow.digest == fast.digest
    assert [sum("slower path" in notice for notice in script.notices) for script in scripts] == [0, 1]


def test_an_opened_archive_can_be_sent_to_another_process(tmp_path):
    episode = open_episode(write_episode(tmp_path / "lab/a.tar.zst", members("a")))
    copy = pickle.loads(pickle.dumps(episode))
    np.testing.assert_array_equal(tensor_windows(copy, spec()).X, tensor_windows(episode, spec()).X)
