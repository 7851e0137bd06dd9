"""However rows are batched, each result is what the model gives for that row alone."""

import logging

import numpy as np
import pytest
from numpy.testing import assert_allclose

from made.infer import CLASSIFIER, ENCODER, one_at_a_time, token_rows, with_masks, write_model
from tensormill import Refused

TOKENS = token_rows(150)
IMAGES = list(np.random.default_rng(0).normal(size=(40, 3, 8, 8)).astype(np.float32))


def assert_close(found, expected):
    assert np.shape(found) == np.shape(expected)
    assert_allclose(found, expected, atol=1e-5)


def images(rows):
    return {"image": [one.astype(np.float64).tolist() for one in rows]}


def padded_rows(feeds):
    return sum(int((feed["attention_mask"][:, -1] == 0).sum()) for feed in feeds)


def test_ragged_rows_are_sorted_and_padded_and_every_axis_loses_its_padding(infer, feeds, tmp_path):
    rows, failed = infer({"input_ids": TOKENS}, probes=["attention", "folded", "steps_first"])
    names = ["hidden", "summary", "attention", "folded", "steps_first"]
    for place, alone in enumerate(one_at_a_time(tmp_path / "model.onnx", names, with_masks(TOKENS))):
        assert_close(rows[place]["hidden"], alone["hidden"][0])
        assert_close(rows[place]["summary"], alone["summary"][0])
        assert_close(rows[place]["probe_attention"], alone["attention"][0])
        assert_close(rows[place]["probe_folded"], alone["folded"])
        assert_close(rows[place]["probe_steps_first"], alone["steps_first"][:, 0])
    masks = [feed["attention_mask"] for feed in feeds]
    assert not failed and padded_rows(feeds) > 10 and len(feeds) < len(TOKENS) / 2
    assert sum(mask.sum() for mask in masks) > 0.85 * sum(mask.size for mask in masks)


@pytest.mark.parametrize("side", ["left", "right"])
def test_padding_that_rows_come_with_is_removed(infer, tmp_path, side):
    def padded(values):
        return [0] * (30 - len(values)) + values if side == "left" else values + [0] * (30 - len(values))

    columns = {"input_ids": list(map(padded, TOKENS)), "real": [padded([1] * len(ids)) for ids in TOKENS]}
    rows, _ = infer(columns, feed="attention_mask=real")
    for place, alone in enumerate(one_at_a_time(tmp_path / "model.onnx", ["hidden"], with_masks(TOKENS))):
        assert_close(rows[place]["hidden"], alone["hidden"][0])


@pytest.mark.parametrize(
    ("probe", "said", "share"),
    [("leaky", 'padding changes a row\'s "leaky"', lambda one: one[0]), ("size", "one row at a time", lambda one: one)],
)
def test_a_tensor_that_padding_or_company_would_change_gets_neither(infer, tmp_path, caplog, probe, said, share):
    with caplog.at_level(logging.INFO, "tensormill"):
        rows, _ = infer({"input_ids": TOKENS}, probes=probe)
    for place, alone in enumerate(one_at_a_time(tmp_path / "model.onnx", ["hidden", probe], with_masks(TOKENS))):
        assert_close(rows[place][f"probe_{probe}"], share(alone[probe]))
        assert_close(rows[place]["hidden"], alone["hidden"][0])
    assert said in caplog.text


def test_a_model_that_mixes_rows_is_found_out_even_if_the_first_row_is_blank(infer):
    rows, _ = infer(images([0 * IMAGES[0], *IMAGES]), CLASSIFIER, probes="centred")
    assert all(row["probe_centred"].tolist() == [0] * 6 for row in rows.values())


def test_a_model_that_quantizes_its_batch_gets_one_row_at_a_time(infer, feeds):
    graph = "g (float[n, 2] x) => (uint8[n, 2] y) { y, scale, zero = DynamicQuantizeLinear(x) }"
    rows, _ = infer({"x": [[0.0, float(n)] for n in range(1, 50)]}, graph)
    assert [row["y"].tolist() for row in rows.values()] == [[0, 255]] * 49


def test_without_a_mask_only_rows_of_one_shape_share_a_batch(infer, feeds, tmp_path):
    ragged = [image[:, : 4 + place % 3, : 5 + place % 2] for place, image in enumerate(IMAGES)]
    rows, _ = infer(images(ragged), CLASSIFIER.replace("3, 8, 8", "3, height, width"), probes="relu", pool="mean")
    for place, alone in enumerate(one_at_a_time(tmp_path / "model.onnx", ["logits"], ({"image": x} for x in ragged))):
        assert_close(rows[place]["logits"], alone["logits"][0])
        assert_close(rows[place]["probe_relu"], alone["logits"][0])
    assert max(len(feed["image"]) for feed in feeds) > 3


@pytest.mark.parametrize("batch", ["batch", "1", "7"])
def test_the_size_of_a_batch_may_be_fixed(infer, tmp_path, batch):
    rows, _ = infer(images(IMAGES), CLASSIFIER.replace("batch", batch), probes="relu")
    model = tmp_path / "free.onnx"

    alone = one_at_a_time(write_model(model, CLASSIFIER), ["logits", "relu"], ({"image": x} for x in IMAGES))
    for place, expected in enumerate(alone):
        assert_close(rows[place]["logits"], expected["logits"][0])
        assert_close(rows[place]["probe_relu"], expected["relu"][0])


def test_a_tensor_without_rows_is_refused_if_the_batch_is_fixed(infer):
    with pytest.raises(Refused, match='"usual" has no values for each row'):
        infer(images(IMAGES), CLASSIFIER.replace("batch", "7"), probes="usual")


@pytest.mark.parametrize("pool", ["none", "mean", "first"])
@pytest.mark.parametrize("steps", ["steps", "24"])
def test_pooling_counts_only_the_steps_of_the_mask(infer, tmp_path, pool, steps):
    masks = [[int(step != 2 or len(ids) == 3) for step in range(len(ids))] for ids in TOKENS[:40]]
    columns = {"input_ids": TOKENS[:40], "attention_mask": masks}
    rows, _ = infer(columns, ENCODER.replace("batch, steps", f"batch, {steps}"), pool=pool)

    given = [{"input_ids": ids, "attention_mask": mask} for ids, mask in zip(*columns.values(), strict=True)]
    for place, alone in enumerate(one_at_a_time(write_model(tmp_path / "free.onnx"), ["hidden"], given)):
        hidden = alone["hidden"][0]
        expected = {"none": hidden, "first": hidden[0], "mean": hidden[np.array(masks[place], bool)].mean(0)}
        assert_close(rows[place]["hidden"], expected[pool])
        assert_close(rows[place]["summary"], hidden[0])


def test_pooling_a_model_of_fixed_sizes_says_what_it_assumes(infer, caplog):
    with caplog.at_level(logging.INFO, "tensormill"):
        rows, _ = infer(images(IMAGES), CLASSIFIER, probes="relu", pool="mean")
    assert_close([row["probe_relu"] for row in rows.values()], [row["logits"] for row in rows.values()])
    assert '"relu" from [6, 6, 6] to [6]' in caplog.text


@pytest.mark.parametrize("batch", ["batch", "1"])
def test_an_input_called_mask_is_no_attention_mask_if_its_ones_are_the_padding(infer, tmp_path, batch):
    graph = ENCODER.replace("attention_mask", "mask").replace("Sub(real, ones)", "Neg(real)").replace("batch", batch)
    columns = {"input_ids": TOKENS[:20], "mask": [[0] * (len(ids) - 1) + [int(len(ids) > 1)] for ids in TOKENS[:20]]}
    rows, _ = infer(columns, graph)
    given = [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
    for place, alone in enumerate(one_at_a_time(tmp_path / "model.onnx", ["hidden"], given)):
        assert_close(rows[place]["hidden"], alone["hidden"][0])


def test_a_list_of_findings_keeps_its_first_axis_even_with_one_entry(infer):
    graph = """g (float[1, 4] x) => (int64[found, 2] places) {
        nonzero = NonZero(x)
        places = Transpose(nonzero)
    }"""
    rows, _ = infer({"x": [[0.0, 1, 0, 0], [0.0, 0, 0, 0], [1.0, 0, 0, 1]]}, graph)
    assert [row["places"].tolist() for row in rows.values()] == [[[0, 1]], [], [[0, 0], [0, 3]]]


def test_inputs_without_a_batch_axis_are_each_rows_own(infer):
    graph = "g (float[n, 2] x, float[2] shift, float scale) => (float[n, 2] y) { z = Add(x, shift) y = Mul(z, scale) }"
    rows, _ = infer({"x": [[1.0, 2.0]] * 3, "shift": [[0, 0], [1, 0], [0, 1]], "scale": [1.0, 2.0, 3.0]}, graph)
    assert [row["y"].tolist() for row in rows.values()] == [[1, 2], [4, 4], [3, 9]]


def test_text_and_the_dicts_of_a_scikit_learn_classifier_are_stored(infer):
    graph = """g (string[n] word, float[n, 2] x) => (string[n] same, seq(map(string, float)) chances) {
        same = Identity(word)
        chances = ai.onnx.ml.ZipMap<classlabels_strings = ["cat", "dog"]>(x)
    }"""
    rows, _ = infer({"word": ["a", "bé", "c"], "x": [[0.25, 0.75], [1, 0], [0, 1]]}, graph)
    found = [(row["same"], row["chances"].tolist()) for row in rows.values()]
    assert found == [("a", [0.25, 0.75]), ("bé", [1, 0]), ("c", [0, 1])]


def test_an_output_that_grows_too_slowly_for_the_trial_to_see_never_holds_padding(infer):
    graph = """g (float[n, steps] x, float[n, steps] attention_mask) => (float[n, frames] y) {
        start = Constant<value = int64[1] {0}>()
        stop = Constant<value = int64[1] {9999}>()
        axis = Constant<value = int64[1] {1}>()
        stride = Constant<value = int64[1] {100}>()
        y = Slice(x, start, stop, axis, stride)
    }"""
    rows, _ = infer({"x": [[1.0] * length for length in range(96, 106)]}, graph)
    assert [row["y"].tolist() for row in rows.values()] == [[1]] * 5 + [[1, 1]] * 5


def test_features_that_are_as_many_as_a_fixed_number_of_steps_are_not_cut(infer, tmp_path):
    graph = ENCODER.replace("batch, steps", "batch, 6").replace("zero = ", "lone = Unsqueeze(leaky, second) zero = ")
    tokens = token_rows(20, longest=6)
    rows, _ = infer({"input_ids": tokens}, graph, probes=["lone", "attention"])
    alone = one_at_a_time(write_model(tmp_path / "free.onnx"), ["hidden", "summary", "attention"], with_masks(tokens))
    for row, expected in zip(rows.values(), alone, strict=True):
        assert_close(row["hidden"], expected["hidden"][0])
        assert_close(row["summary"], expected["summary"][0])
        assert_close(row["probe_attention"], expected["attention"][0])
        assert row["probe_lone"].shape == (1, 6)


@pytest.mark.parametrize(
    ("columns", "probes", "warning"),
    [
        ({"input_ids": [[7, 8, 0, 0, 0, 0]]}, [], 'If that is padding, feed "attention_mask" too'),
        ({"input_ids": [[7, 0]], "attention_mask": [[1, 0]]}, ["leaky"], "without the padding that they came with"),
        ({"input_ids": [[7, 8, 0, 0, 0, 0]], "attention_mask": [[1, 1, 0, 0, 0, 0]]}, [], None),
    ],
)
def test_padding_that_may_change_a_result_gets_a_warning(infer, caplog, columns, probes, warning):
    infer(columns, probes=probes)
    assert warning in caplog.text if warning else not caplog.text


def test_a_mask_that_is_added_to_scores_is_not_taken_for_ones_and_zeros(infer):
    with pytest.raises(Refused, match="has a negative value"):
        infer({"input_ids": [[7, 8, 0]], "attention_mask": [[0, 0, -10000]]})


def test_padding_that_the_trial_of_a_blank_first_row_cannot_see_is_caught_in_real_batches(infer, tmp_path):
    tokens = [[0], *TOKENS]
    rows, _ = infer({"input_ids": tokens}, probes="leaky")
    for row, alone in zip(
        rows.values(), one_at_a_time(tmp_path / "model.onnx", ["leaky"], with_masks(tokens)), strict=True
    ):
        assert_close(row["probe_leaky"], alone["leaky"][0])
