import numpy as np
import pytest

from tensormill import Refused, open_dataset
from tensormill.simulate import Scaling, generator, sweep

TWO_NETWORKS = """\
name;min;max;domain;role_Forward;role_Inverse;weight_Forward;weight_Inverse
x;1;2;in;feature;target;0;0.5
twice;0;0;out;target;feature;2;0
y;-1;1;in;feature;feature;0;0
square;0;0;out;target;ignore;3;9
"""


@pytest.fixture(scope="module")
def built(client, tmp_path_factory):
    folder = tmp_path_factory.mktemp("sweep")
    (folder / "p.csv").write_text(TWO_NETWORKS)
    model = generator("out", "in")(lambda sample: [2 * sample["x"], sample["y"] ** 2])
    settings = {"parameters": folder / "p.csv", "generators": model, "num_samples": 50}
    return folder / "out", settings, sweep(folder / "out", client, **settings)


def test_a_fresh_a_repeated_and_a_loaded_sweep_give_the_same_tables(built, client):
    out_dir, settings, tables = built
    assert {name: table.column_names for name, table in tables.items()} == {
        "in": ["sample_idx", "x", "y"],
        "out": ["sample_idx", "twice", "square"],
    }
    assert tables == sweep(out_dir, client, **settings) == sweep(out_dir)


def test_each_network_has_its_own_features_targets_and_weights_in_file_order(built):
    data = open_dataset(built[0])
    x, y = data[:]["x"], data[:]["y"]
    np.testing.assert_array_equal(data.features("Forward"), np.stack([x, y], axis=1))
    np.testing.assert_array_equal(data.features("Inverse"), np.stack([2 * x, y], axis=1))
    np.testing.assert_array_equal(data.targets("Inverse"), x[:, None])
    assert (data.weights("Forward").tolist(), data.weights("inverse").tolist()) == ([2, 3], [0.5])
    with pytest.raises(Refused, match="say which network"):
        data.features()


def test_a_scaling_from_the_training_rows_serves_the_others(built):
    train, test = open_dataset(built[0]).split({"train": 0.6, "test": 0.4}).values()
    fitted = Scaling.fit(train.targets("Forward"), "standardize")
    np.testing.assert_array_equal(train.targets("Forward", "standardize"), train.targets("Forward", fitted))
    np.testing.assert_allclose(fitted.invert(test.targets("Forward", fitted)), test.targets("Forward"))


@pytest.mark.parametrize(
    ("kind", "expected"),
    [
        ("minmax", [0, 0.25, 1]),
        ("minmax_symmetric", [-1, -0.5, 1]),
        ("standardize", np.array([-5, -2, 7]) / 26**0.5),
    ],
)
def test_each_scaling_has_its_range_and_takes_a_constant_to_zero(kind, expected):
    values = [[2, 0.1], [3, 0.1], [6, 0.1]]
    np.testing.assert_allclose(Scaling.fit(values, kind).apply(values).T, [expected, [0, 0, 0]])
