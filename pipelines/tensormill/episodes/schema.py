"""How episodes are stored: one row a window, and each grid point once.

A row's `series` runs from its window's start to the next window's start, and the last row holds the rest. So an
episode's rows laid end to end are its whole grid, and windows of any length can be cut from it.
"""

from collections.abc import Mapping, Sequence

from tensormill import Field

STRINGS = ("episode_id", "host_id", "profile", "sample_name", "sample_kind")
RESERVED = (
    *STRINGS, "reasons", "details", "t0_ns", "window", "y", "t_center", "series", "phases", "events",
    "X", "mask", "target", "target_mask", "channel_names", "target_names", "classes",
)  # fmt: skip
"""Names that a column from the user's paths or tables cannot have."""

PER_EPISODE = ("series", "phases", "events", "details")
"""Fields that describe a whole episode, and are no part of a window."""


def schema_of(channels: int, columns: Sequence[str] = (), *, is_extended: bool = False) -> Mapping[str, Field]:
    """`columns` are text from an episode's path or group. Only a spec that `is_extended` has the last two fields."""
    extended = {
        "events": Field("int64", (None, 2)),  # on an episode's first row: as `phases`, but every label's start
        "details": Field("string"),  # on an episode's first row: what was found for each reason, one a line
    }
    return {
        **dict.fromkeys(STRINGS, Field("string")),  # "" where unknown
        "reasons": Field("string"),  # why the episode is degraded, one a line; "" if it is accepted
        "t0_ns": Field("int64"),  # the stamp of the episode's first grid point
        "window": Field("int64"),  # counts from 0 in each episode
        "y": Field("int64"),
        "t_center": Field("float64"),
        "series": Field("float32", (None, channels)),  # NaN where masked
        "phases": Field("int64", (None, 2)),  # on an episode's first row: ns after t0, and class index
        **dict.fromkeys(columns, Field("string")),
        **(extended if is_extended else {}),
    }
