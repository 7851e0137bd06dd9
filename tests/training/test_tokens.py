"""Packed rows, pad values and unpadded views."""

import pickle

import numpy as np
import pytest

import needs
from tensormill import Refused


def plainly_packed(documents, length, separator):
    tokens = [token for document in documents for token in [*document, *separator]]
    return [tokens[start : start + length] for start in range(0, len(tokens) - length + 1, length)]


@pytest.mark.parametrize("field", ["tokens", "ids"])
@pytest.mark.parametrize("separator", [None, 9, [7, 8, 9]])
@pytest.mark.parametrize("length", [1, 2, 7, 64, 10_000])
def test_packing_loses_only_the_last_remainder(dataset, field, separator, length):
    train = dataset.split()["train"]
    expected = plainly_packed([row[field] for row in train], length, np.ravel(separator or []).tolist())
    packed = train.packed(field, length, separator=separator)
    assert packed[:][field].tolist() == expected
    order = np.random.default_rng(0).permutation(len(packed))
    assert pickle.loads(pickle.dumps(packed))[order][field].tolist() == [expected[place] for place in order]


def test_packed_rows_are_a_dataset_that_cannot_be_split(dataset):
    packed = dataset.packed("tokens", 8, separator=70_000)
    assert str(packed.schema["tokens"]) == "int32[8]"
    assert {name: one.shape for name, one in next(packed.batches(4)).items()} == {"tokens": (4, 8)}
    assert packed.statistics()["tokens"].max == 70_000
    assert packed.column("__item__")[:2].tolist() == ["item-0", "item-1"]
    for misuse in (packed.split, lambda: packed.folds(2), lambda: dataset.join(packed)):
        with pytest.raises(Refused, match="Do that first"):
            misuse()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [(("frames", 4), "one vector"), (("host", 4), "one vector"), (("tokens", 0), "length"), (("ids", 4, "x"), "token")],
)
def test_what_cannot_be_packed_is_refused(dataset, arguments, message):
    with pytest.raises(Refused, match=message):
        dataset.packed(*arguments)


def test_batches_are_padded_with_a_value_that_is_never_wrapped(dataset):
    batch = next(dataset.batches(4, shuffle=False, pad_value=-100))
    assert batch["tokens"].tolist() == batch["ids"].tolist() == [[-100] * 3, [0, -100, -100], [0, 1, -100], [0, 1, 2]]
    assert (batch["tokens"].dtype, batch["frames"].dtype, batch["image"].dtype) == (np.int32, np.float32, np.uint8)
    batch = next(dataset.batches(2, shuffle=False, pad_value={"frames": np.nan}))
    assert np.isnan(batch["frames"][0]).all() and batch["tokens"].tolist() == [[0], [0]]
    for value, message in [(np.nan, "holds int64"), (0.5, "holds"), ({"frames": 1e60}, "holds"), ({"n": 1}, "padded")]:
        with pytest.raises(Refused, match=message):
            dataset.batches(2, pad_value=value)


def test_a_collate_function_gets_the_true_rows_of_an_unpadded_view(dataset, rows):
    torch = needs.module("torch")
    view = pickle.loads(pickle.dumps(dataset.unpadded())).where(np.ones(len(dataset), bool))
    np.testing.assert_equal(
        [row for some in torch.utils.data.DataLoader(view, 7, collate_fn=list) for row in some], rows
    )
    assert dataset.__getitems__([0, 9])[1]["label"] == -1


def test_the_batches_of_an_unpadded_view_are_as_slices(dataset):
    np.testing.assert_equal(next(dataset.unpadded().batches(5, shuffle=False)), dataset[:5])
    with pytest.raises(Refused, match="takes no pad_value"):
        dataset.unpadded().batches(5, pad_value=1)
