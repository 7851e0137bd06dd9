"""The positions pipeline: chess positions through an lc0 network, with heuristics beside its outputs."""

from typing import TYPE_CHECKING

from tensormill.lazy import lazy_names

if TYPE_CHECKING:
    from tensormill.positions.heuristics import heuristic_values
    from tensormill.positions.planes import input_planes
    from tensormill.positions.policy import policy_index, policy_moves
    from tensormill.positions.splits import split_games

__all__ = ["heuristic_values", "input_planes", "policy_index", "policy_moves", "split_games"]

__getattr__ = lazy_names(__name__)
