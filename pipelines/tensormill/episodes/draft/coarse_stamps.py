"""Notice a clock that is coarser than the rows, as when a phone logs 50 rows a second and writes whole seconds."""

from collections.abc import Iterable
from itertools import islice
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

_FEWEST_STAMPS, _MOST_COLUMNS = 10, 32


class CoarseStamps(NamedTuple):
    """`is_one_source` is false if the rows of a stamp may be simultaneous, such as those of several devices."""

    step_ns: int
    rows_each: int
    is_one_source: bool


def coarse_stamps(t_ns: NDArray[np.int64], columns: Iterable[NDArray[np.float64]]) -> CoarseStamps | None:
    """None unless the stamps rise in even steps, with several rows to each. The arrays are in the file's order."""
    steps_ns = np.diff(t_ns)
    ticks = np.flatnonzero(steps_ns)
    if len(ticks) < _FEWEST_STAMPS or (rows_each := int(np.median(np.diff(ticks)))) < 2:
        return None
    if not 0 < np.median(steps_ns[ticks]) <= 1.01 * (step_ns := int(steps_ns[ticks].min())):
        return None
    votes = [_runs_on(one, steps_ns == 0, rows_each) for one in islice(columns, _MOST_COLUMNS) if _varies(one)]
    return CoarseStamps(step_ns, rows_each, 2 * sum(votes) > len(votes))


def _varies(values: NDArray[np.float64]) -> bool:
    finite = values[np.isfinite(values)]
    return len(finite) > 0.9 * len(values) and finite.min() < finite.max()


def _runs_on(values: NDArray[np.float64], shares_stamp: NDArray[np.bool_], rows_each: int) -> bool:
    """One signal moves as much where the stamp changes as elsewhere, and less in one row than in a whole stamp."""
    with np.errstate(all="ignore"):
        steps, far = np.abs(np.diff(values)), np.abs(values[rows_each:] - values[:-rows_each])
    within, across, far = (np.nan_to_num(some).mean() for some in (steps[shares_stamp], steps[~shares_stamp], far))
    return bool(across < 2 * within and within < 0.9 * far)
