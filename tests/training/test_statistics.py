import statistics
from collections import Counter
from functools import reduce

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tensormill
from tensormill import Field, Item, Pipeline, Refused
from tensormill.training.moments import merged, moments_of


@given(st.integers(0, 1000), st.lists(st.integers(0, 300), max_size=40), st.sampled_from([1e-4, 1.0]))
def test_merging_in_any_pieces_is_accurate_at_an_offset_of_1e9(seed, cuts, spread):
    rng = np.random.default_rng(seed)
    values, valid = 1e9 + spread * rng.normal(size=(1, 300)), rng.random((1, 300)) < 0.7
    pieces = zip(np.split(values, sorted(cuts), 1), np.split(valid, sorted(cuts), 1), strict=True)

    total = reduce(merged, (moments_of(*piece) for piece in pieces))

    kept = values[valid].tolist()  # the standard library works in exact fractions
    assert (total.count, total.low, total.high) == (len(kept), min(kept), max(kept))
    assert total.origin + total.offset == pytest.approx(statistics.mean(kept), rel=2e-16)
    assert total.squares / total.count == pytest.approx(statistics.pvariance(kept), rel=1e-12, abs=0)


@pytest.mark.usefixtures("small_chunks")
@pytest.mark.parametrize("on_cluster", [False, True])
def test_statistics_are_numpys_of_the_training_split_alone(dataset, rows, client, on_cluster):
    train = dataset.split()["train"]
    kept = [rows[n] for n in train.column("n")]

    found = train.statistics(client=client if on_cluster else None)

    scores = np.array([row["score"] for row in kept], float)
    expected = {
        "image": (np.stack([row["image"] for row in kept]), (0, 2, 3)),
        "frames": (np.concatenate([row["frames"] for row in kept]), 0),
        "tokens": (np.concatenate([row["tokens"] for row in kept]), None),
        "score": (scores[~np.isnan(scores)], None),
        "label": (np.array([row["label"] for row in kept if row["label"] is not None]), None),
    }
    for name, (values, axes) in expected.items():
        for measure in ("mean", "std", "min", "max"):
            wanted = getattr(values.astype(float), measure)(axes)
            np.testing.assert_allclose(getattr(found[name], measure), wanted, rtol=1e-10, strict=True)
    assert found["score"].missing == np.isnan(scores).mean()
    for name in ("label", "host", "even"):
        assert found[name].classes == Counter(row[name] for row in kept if row[name] is not None)
        assert found[name].missing == np.mean([row[name] is None for row in kept])


def test_channels_may_lie_along_another_axis(dataset):
    found = dataset.statistics(["image"], axes={"image": -1})["image"]
    np.testing.assert_allclose(found.mean, dataset.column("image").mean((0, 1, 2)))
    assert dataset.statistics(["image"], axes={"image": None})["image"].count == 180 * 60
    with pytest.raises(Refused, match="axis 0 cannot hold its channels"):
        dataset.statistics(axes={"frames": 0})


def test_padding_is_left_out_and_constant_or_empty_channels_get_a_scale_of_one(build, tmp_path):
    def process(self, item):
        frames = np.zeros((4, 3))
        frames[: item.value] = [0.1, np.inf, 3 * item.value]
        return {"frames": frames, "length": item.value}

    members = {
        "items": lambda self: [Item("a", 1), Item("b", 2)],
        "process": process,
        "schema": lambda self: {"frames": Field("float64", (4, 3)), "length": Field("int64")},
        "info": lambda self: {"masks": {"frames": "length"}},
    }
    build(type("Padded", (Pipeline,), members))

    found = tensormill.open_dataset(tmp_path / "out").statistics()["frames"]

    np.testing.assert_equal(found.mean, [0.1, np.nan, 5])
    np.testing.assert_equal(found.scale, [1, 1, 2**0.5])
    np.testing.assert_equal(found.missing, [5 / 8, 1, 5 / 8])


@pytest.mark.usefixtures("small_chunks")
def test_a_column_of_too_many_different_values_has_no_classes(dataset, monkeypatch):
    monkeypatch.setattr("tensormill.training.statistics.MOST_CLASSES", 100)
    assert dataset.statistics(["n"])["n"].classes is None


@pytest.mark.parametrize(
    ("shape", "axis"),
    [
        ((3, 50), 0), ((3, None), 0), ((80, None), 0), ((50, 3), 1), ((None, 80), 1), ((None, None), None),
        ((3, 8, 9), 0), ((3, None, None), 0), ((16, 8, 8), 0), ((8, 9, 3), 2), ((None, None, 3), 2), ((5,), None),
    ],
)  # fmt: skip
@pytest.mark.parametrize("lacking", [False, True])
def test_a_functions_arrays_get_a_value_for_each_channel(quick, tmp_path, shape, axis, lacking):
    rng = np.random.default_rng(0)
    arrays = [rng.normal(size=[size or 5 + n for size in shape]) for n in range(4)]

    class Arrays(tensormill.Pipeline):
        def items(self):
            return [tensormill.Item(str(n), n) for n in range(4 + lacking)]

        def process(self, item):
            return {"a": [*arrays, None][item.value]}

    quick(Arrays)
    dataset = tensormill.open_dataset(tmp_path / "out")
    for asked, used in [(None, axis), *([({"a": 0}, 0)] if shape[0] else [])]:
        flat = [one.ravel() if used is None else np.moveaxis(one, used, 0).reshape(shape[used], -1) for one in arrays]
        found, values = dataset.statistics(axes=asked)["a"], np.concatenate(flat, axis=-1)
        assert np.shape(found.mean) == values.shape[:-1]
        np.testing.assert_allclose([found.mean, found.std], [values.mean(-1), values.std(-1)])


@pytest.mark.parametrize(("shape", "channels"), [((64, 96), 96), ((50, 3), 3), ((3, 50), 3)])
def test_declared_tokens_or_frames_have_their_channels_last(quick, tmp_path, shape, channels):
    class Declared(tensormill.Pipeline):
        def items(self):
            return [tensormill.Item("one")]

        def schema(self):
            return {"a": tensormill.Field("float64", shape)}

        def process(self, item):
            return {"a": np.ones(shape)}

    quick(Declared)
    assert tensormill.open_dataset(tmp_path / "out").statistics()["a"].mean.shape == (channels,)
