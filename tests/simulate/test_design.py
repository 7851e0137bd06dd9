import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import qmc

from tensormill.simulate.design import Design
from tensormill.simulate.parameters import Parameter
from tensormill.simulate.points import points_of

SHAPES = [
    Parameter("flat", -2.0, 6.0, "in"),
    Parameter("log", 0.001, 10.0, "in", "log-uniform"),
    Parameter("bell", 4.0, 10.0, "in", "normal"),
    Parameter("die", 1.0, 6.0, "in", "integer"),
    Parameter("fixed", 3.5, 3.5, "in"),
]
SPANS = st.lists(st.lists(st.integers(0, 2048), min_size=2, max_size=2, unique=True).map(sorted), max_size=4)


@given(SPANS)
def test_any_runs_of_points_are_those_that_numpy_and_scipy_draw_in_one_go(spans):
    plain = {
        "uniform": np.random.default_rng(5).random((2048, 3)),
        "sobol": qmc.Sobol(3, seed=np.random.default_rng(5)).random(2048),
    }
    for design, whole in plain.items():
        points = points_of(design, 5, 3, 2048)
        for start, stop in spans:
            np.testing.assert_array_equal(points(start, stop), whole[start:stop])


@pytest.mark.parametrize("kind", ["uniform", "sobol", "lhs"])
def test_a_sample_is_the_same_alone_as_in_a_batch(kind):
    design = Design([*SHAPES, Parameter("axis", 0.1, 3.0, "in", "log-uniform", 3)], kind, 2, 90)
    alone = np.hstack([design.values(np.array([number])) for number in range(90)])
    np.testing.assert_array_equal(alone, design.values(np.arange(90)))


@given(st.integers(1, 700), st.integers(0, 2**70))
def test_a_latin_hypercube_has_one_point_in_each_stratum(count, seed):
    strata = np.floor(points_of("lhs", seed, 3, count)(0, count) * count)
    assert (np.sort(strata, axis=0) == np.arange(count)[:, None]).all()


def test_the_axes_of_a_latin_hypercube_are_unrelated():
    columns = np.vstack([points_of("lhs", 0, 20, 5000)(0, 5000).T, np.arange(5000)])
    assert np.abs(np.corrcoef(columns) - np.eye(21)).max() < 0.06


def test_each_distribution_has_its_shape_within_its_bounds():
    flat, log, bell, die, fixed = values = Design(SHAPES, "lhs", 0, 6000).values(np.arange(6000))
    assert all(one.min <= column.min() and column.max() <= one.max for one, column in zip(SHAPES, values, strict=True))
    assert (flat.mean(), np.median(log)) == pytest.approx((2, 0.1), rel=0.01)
    assert (bell.mean(), bell.std()) == pytest.approx((7, 0.9866), rel=0.001)
    assert np.bincount(die.astype(int)).tolist() == [0, *[1000] * 6]
    assert set(fixed) == {3.5}


def test_grid_axes_include_their_ends_and_cross_with_each_draw():
    axes = [Parameter("a", 0.1, 0.7, "in", steps=2), Parameter("b", 1.0, 100.0, "in", "log-uniform", 3)]
    a, drawn, b = Design([axes[0], SHAPES[0], axes[1]], "uniform", 0, 12).values(np.arange(12))
    assert list(zip(a, b, strict=True)) == 2 * list(itertools.product([0.1, 0.7], [1, 10, 100]))
    np.testing.assert_array_equal(drawn, np.repeat(-2 + 8 * np.random.default_rng(0).random(2), 6))
