import json
import re

import numpy as np
import onnx
import pytest
from numpy.testing import assert_allclose

import tensormill
from commands import cli
from made import infer as made
from made.infer import CLASSIFIER, WORDS, one_at_a_time, token_rows, with_masks, write_model, write_rows
from tensormill import Refused
from tensormill.dataset.manifest import dataset_store, require_manifest
from tensormill.dataset.status import failures

SAME = "g (float[n, 2] x) => (float[n, 2] y) { y = Identity(x) }"
TOKENIZE = """
import ctypes
from pathlib import Path

class Tokenize:
    def __init__(self):
        self.shift = int(Path(__file__).with_name("shift.txt").read_text())

    def __call__(self, batch):
        texts = [path.read_text() for path in batch] if isinstance(batch, list) else batch["text"]
        if "segfault" in texts:
            ctypes.string_at(0)
        texts[:] = [text + "!" for text in texts]
        if "raise!" in texts:
            raise ValueError("bad text")
        return {"input_ids": [[(ord(letter) + self.shift) % 50 for letter in text] for text in texts]}
"""


@pytest.fixture
def tokenizing(tmp_path):
    (tmp_path / "my.py").write_text(TOKENIZE)
    (tmp_path / "shift.txt").write_text("0")
    return {"prepare": f"{tmp_path / 'my.py'}:Tokenize", "onnx": write_model(tmp_path / "model.onnx")}


def summaries(model, texts):
    tokens = [[ord(letter) % WORDS for letter in f"{text}!"] for text in texts]
    return [one["summary"][0] for one in one_at_a_time(model, ["summary"], with_masks(tokens))]


def test_the_result_joins_its_dataset_and_follows_only_the_fields_that_are_fed(quick, tmp_path):
    def source(tokens, note):
        table = write_rows(tmp_path / "rows.parquet", words=tokens, note=[note] * len(tokens))
        quick("map", out_dir=tmp_path / "a", rows=str(table), key="id", function=dict)

    tokens, model = token_rows(30), write_model(tmp_path / "model.onnx")
    settings = {"dataset": str(tmp_path / "a"), "onnx": model, "feed": {"input_ids": "words"}, "outputs": "summary"}
    source(tokens, "first")
    quick("infer", **settings, dtype="float16")
    source(tokens := [[1, 2, 3], *tokens[1:]], "second")
    assert quick("infer", **settings, dtype="float16").items.built == 1
    both = tensormill.open_dataset(tmp_path / "a").join(tensormill.open_dataset(tmp_path / "out"))
    expected = [one["summary"][0] for one in one_at_a_time(model, ["summary"], with_masks(tokens))]
    assert list(both.schema) == ["id", "words", "note", "summary"] and both[:]["summary"].dtype == np.float16
    assert_allclose(both[:]["summary"], expected, atol=1e-3)
    assert require_manifest(dataset_store(tmp_path / "out")).seconds["network on cpu"] >= 0


def test_another_model_or_a_file_that_prepare_read_takes_overwrite(quick, tmp_path, tokenizing):
    settings = tokenizing | {"rows": str(write_rows(tmp_path / "rows.parquet", text=["a", "bc"]))}
    quick("infer", **settings)
    assert quick("infer", **settings, batch_size=1).items.built == 0
    (tmp_path / "shift.txt").write_text("11")
    with pytest.raises(Refused, match=r"shift\.txt"):
        quick("infer", **settings)
    quick("infer", **settings, overwrite=True)
    write_model(settings["onnx"], seed=1)
    with pytest.raises(Refused, match="--onnx changed"):
        quick("infer", **settings)


def test_a_row_that_crashes_or_raises_in_prepare_fails_alone_even_if_it_is_the_first(build, tmp_path, tokenizing):
    good = [f"text {number}" for number in range(60)]
    lines = [json.dumps({"text": text}) for text in ["segfault", *good[:40], "raise", *good[40:]]]
    (tmp_path / "rows.jsonl").write_text("\n".join(lines))
    build("infer", **tokenizing, rows=str(tmp_path / "rows.jsonl"), key="text", keep="all")
    failed = {one["key"]: one["kind"] for one in failures(dataset_store(tmp_path / "out"), "failed")}
    rows = tensormill.open_dataset(tmp_path / "out")[:]
    assert failed == {"segfault": "Crash", "raise": "ValueError"} and list(rows["text"]) == good
    assert_allclose(rows["summary"], summaries(tokenizing["onnx"], good), atol=1e-5)


def test_prepare_gets_the_paths_of_files(quick, tmp_path, tokenizing):
    (tmp_path / "raw").mkdir()
    for name in ("one", "three"):
        (tmp_path / "raw" / name).write_text(name)
    quick("infer", **tokenizing, files=str(tmp_path / "raw"), keep="path")
    rows = tensormill.open_dataset(tmp_path / "out")[:]
    assert_allclose(rows["summary"], summaries(tokenizing["onnx"], rows["path"]), atol=1e-5)


def test_rows_that_do_not_fit_or_that_the_model_rejects_fail_alone(infer, tmp_path):
    good = token_rows(60)
    rows, failed = infer({"input_ids": [None, [1, WORDS], [], [1, None], *good, [1, 2, 3, 4, 5, 999]]})
    assert list(failed) == [0, 1, 2, 3, 64]
    assert "no value" in failed[0] and "empty" in failed[2] and "holds a null" in failed[3]
    assert "does not take this row (input_ids [6], attention_mask [6])" in failed[64] and "999" in failed[64]
    alone = one_at_a_time(tmp_path / "model.onnx", ["summary"], with_masks(good))
    assert_allclose([row["summary"] for row in rows.values()], [one["summary"][0] for one in alone], atol=1e-5)


def test_no_value_is_changed_but_by_rounding_a_float(infer):
    _, failed = infer({"x": [[0.1, 2.0], [1e300, 0.0], [1e5, 0.0]]}, SAME, dtype="float16")
    assert list(failed) == [1, 2] and "float32 cannot hold" in failed[1] and "too large for --dtype" in failed[2]
    _, failed = infer({"x": [[1, 2], [2**24 + 1, 0]]}, SAME, overwrite=True, allow_drop=True)
    assert list(failed) == [1]


@pytest.mark.parametrize(
    ("graph", "columns", "settings", "message"),
    [
        (SAME, {"z": [[1.0, 2.0]]}, {}, 'no field "x". The fields are: id (int64), z (float64 [2]). Make it with'),
        (SAME, {"x": [[1.0, 2.0, 3.0]] * 40}, {}, 'takes float32 [n, 2], but a row of "x" is float64 [3].'),
        (SAME, {"x": [["a", "b"]]}, {}, 'a row of "x" is text [2]'),
        (SAME.replace("float", "int64"), {"x": [[1.0, 2.0]]}, {}, 'takes int64 [n, 2], but a row of "x" is float64'),
        (SAME, {"x": [0]}, {"prepare": lambda batch: np.ones((1, 2), np.uint8)}, "uint8 [2]. Scale and convert it"),
        (SAME, {"x": [0]}, {"prepare": lambda batch: np.ones((2, 2))}, '2 values of "x" for 1 rows'),
        (SAME, {"x": [0]}, {"prepare": lambda batch: [1]}, "Return a dict with the keys x"),
        (SAME, {"x": [0]}, {"prepare": lambda batch: batch["txet"]}, "KeyError: 'txet'"),
        (CLASSIFIER.replace("3, 8, 8", "c, h, w"), {"image": [[[[0.0] * 3] * 8] * 8]}, {}, "(image [8, 8, 3])"),
        (SAME.replace("Identity", "Unheard"), {"x": [0]}, {}, "onnxruntime cannot load it"),
        (SAME, {"x": [0]}, {"feed": "xx=id"}, 'no input "xx"; did you mean "x"?'),
        (SAME, {"x": [0]}, {"feed": "x"}, "give INPUT=FIELD"),
        (SAME, {"x": [0]}, {"outputs": "none"}, "nothing to store"),
        (CLASSIFIER, {"x": [0]}, {"outputs": "relu"}, "give it to --probes"),
        (CLASSIFIER, {"x": [0]}, {"probes": "rleu"}, 'did you mean "relu"'),
    ],
)
def test_bad_input_is_refused_and_leaves_nothing(infer, tmp_path, graph, columns, settings, message):
    with pytest.raises(Refused, match=re.escape(message)):
        infer(columns, graph, **settings)
    assert not (tmp_path / "out").exists()


def test_a_few_good_rows_among_bad_ones_can_be_asked_for(infer):
    columns = {"x": [[1.0, 2.0] if number == 1 else [1.0] for number in range(100)]}
    with pytest.raises(Refused, match="--max-failures-in-a-row 0"):
        infer(columns, SAME)
    assert list(infer(columns, SAME, max_failures_in_a_row=0)[0]) == [1]


def test_list_probes_shows_each_tensors_shape_for_one_row(tmp_path):
    ran = cli("build", "infer", "--onnx", write_model(tmp_path / "model.onnx"), "--list-probes")
    lines = {" ".join(line.split()) for line in ran.stdout.splitlines()}
    wanted = {"input_ids [*] input, int64 [batch, steps]", "attention [*, *]", "hidden [*, 6] output", "folded [*, 6]"}
    assert wanted <= lines and not any(line.startswith(("size", "ones")) for line in lines)


def test_weights_behind_links_are_loaded_and_compared(quick, tmp_path):
    (blobs := tmp_path / "blobs").mkdir()
    write_model(blobs / "model.onnx", save_as_external_data=True, location="weights", size_threshold=0)
    for name in ("model.onnx", "weights"):
        (tmp_path / name).symlink_to((blobs / name).rename(blobs / f"hash-of-{name}"))
    settings = made.settings(tmp_path)
    plain = quick("infer", out_dir=tmp_path / "plain", **settings, batch_size=1)
    settings |= {"onnx": tmp_path / "model.onnx", "batch_size": 1}
    assert quick("infer", **settings).digest == plain.digest
    with open(blobs / "hash-of-weights", "r+b") as weights:
        weights.write(bytes(4))
    with pytest.raises(Refused, match="--onnx changed"):
        quick("infer", **settings)


def test_the_external_weights_of_a_constant_node_are_compared(quick, tmp_path):
    model = onnx.load(write_model(path := tmp_path / "model.onnx", SAME.replace("Identity(x)", "Add(x, shift)")))
    shift = onnx.numpy_helper.from_array(np.float32([1, 2]), "shift")
    model.graph.node.insert(0, onnx.helper.make_node("Constant", [], ["shift"], value=shift))
    onnx.save(model, path, save_as_external_data=True, location="weights", size_threshold=0, convert_attribute=True)
    settings = {"rows": str(write_rows(tmp_path / "rows.parquet", x=[[0.0, 0.0]])), "onnx": path}
    quick("infer", **settings)
    assert tensormill.open_dataset(tmp_path / "out")[0]["y"].tolist() == [1, 2]
    (tmp_path / "weights").write_bytes(bytes(8))
    with pytest.raises(Refused, match="--onnx changed"):
        quick("infer", **settings)
