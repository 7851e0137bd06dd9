"""What `init` has learned of a store."""

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from tensormill.episodes.draft.label_survey import SharedLabelsSurvey
from tensormill.episodes.draft.stream_survey import StreamSurvey
from tensormill.episodes.store.listing import EpisodeLocation

LABELS, ONLY_STREAM = "labels", "data"
SURVEYED_BYTES = 48 << 20
"""Of a longer recording, only the start is looked at."""

_STAMPED_EPISODES, _KEPT_STAMPS = 5, 200_000


@dataclass
class StoreSurvey:
    """`streams` includes an episode's own file of labels, if there is one, and `label_end` is its column of ends.

    `problems` are those of files that could not be read, and `left_out` says why each topic is not among the streams.
    `stamps` holds the first stamps, and the last, of each stream in the first few episodes, by the episode's number.
    """

    found: list[EpisodeLocation]
    episode_by: str | None = None
    shared_labels: SharedLabelsSurvey | None = None
    read: int = 0
    has_native: bool = False
    is_partial: bool = False
    label_end: str | None = None
    labels_from_start: bool = False
    streams: dict[str, StreamSurvey] = field(default_factory=dict)
    columns: set[str] = field(default_factory=set)
    problems: list[str] = field(default_factory=list)
    remarks: list[str] = field(default_factory=list)
    left_out: dict[str, str] = field(default_factory=dict)
    unread_fields: dict[str, dict[str, str]] = field(default_factory=dict)
    suffixes: set[str] = field(default_factory=set)
    topic_files: dict[str, str] = field(default_factory=dict)
    optional: set[str] = field(default_factory=set)
    stamps: dict[int, dict[str, NDArray[np.int64]]] = field(default_factory=dict)

    @property
    def wants_stamps(self) -> bool:
        return self.read < _STAMPED_EPISODES

    def keep_stamps(self, stream: str, t_ns: NDArray[np.int64]) -> None:
        if self.wants_stamps and len(t_ns):
            self.stamps.setdefault(self.read, {})[stream] = np.delete(np.sort(t_ns), np.s_[_KEPT_STAMPS:-1])
