"""Cross-validation: deal whole groups out to k folds."""

from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from tensormill.errors import Refused
from tensormill.training.batches import require_whole
from tensormill.training.splits import group_points

if TYPE_CHECKING:
    from tensormill.training.dataset import Dataset


def fold_of_rows(dataset: "Dataset", by: str, k: int, seed: int) -> NDArray[Any]:
    """[rows]: the fold that tests each row. Groups are dealt in the order of their hashes, so none is left empty."""
    require_whole("k", k, 2)
    groups, ranks = np.unique(np.concatenate(list(group_points(dataset, by, seed))), return_inverse=True)
    if len(groups) < k:
        raise Refused(
            f'"{by}" has {len(groups):,} different values, too few for {k} folds. Lower k, or name another column.'
        )
    return np.asarray(ranks % k)
