import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from tensormill.drawing.charts import histogram_of, line
from tensormill.episodes.drawing.stretches import spans


@given(st.lists(st.integers(-128, 127), min_size=1))
def test_a_histogram_of_integers_counts_each_once_in_equal_bins(values):
    counts = histogram_of(np.array(values, np.int8))
    width = (max(values) - min(values)) // 32 + 1
    assert counts == [sum((value - min(values)) // width == at for value in values) for at in range(len(counts))]
    assert sum(counts) == len(values)


def test_a_histogram_of_floats_is_numpys():
    values = np.random.default_rng(0).normal(1e9, 1, 1000)
    assert histogram_of(values) == np.histogram(values, 32)[0].tolist()


def test_a_line_breaks_where_values_are_masked_and_a_band_covers_the_gap():
    values = np.array([0, 1, np.nan, np.nan, 1])
    assert 'd="M0.5,92 0.5,92 1.5,8M4.5,8 4.5,8"' in line(values)
    assert 'd="M2 0H4V100H2z"' in spans(np.isnan(values), "masked")


def test_a_long_line_is_thinned_but_keeps_a_lone_spike():
    values = np.zeros(1_000_000)
    values[123_457] = 1
    drawn = line(values)
    assert len(drawn) < 30_000 and drawn.count(",8 ") == 1
