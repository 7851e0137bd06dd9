"""What a channel spec says, once it has been checked."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, replace
from fractions import Fraction
from pathlib import Path
from typing import Literal

from tensormill.episodes.grid.windows import Windowing
from tensormill.episodes.schema import RESERVED
from tensormill.episodes.spec.paths import PathPattern
from tensormill.episodes.spec.stream import Stream as Stream  # released pickles look for it here
from tensormill.tables import Dialect
from tensormill.toolkit import name_problem

Method = Literal["linear", "previous", "mean", "counter", "resample"]

LONGEST_S = 4_000_000_000
"""About 127 years. It is under 2^62 ns, so that the difference of two times after t0 fits int64."""


@dataclass(frozen=True)
class Channel:
    """`wrap` is the range of an angle, whose two ends are the same direction."""

    name: str
    stream: str
    field: str
    method: Method
    max_gap_ns: int
    wrap: tuple[float, float] | None = None


@dataclass(frozen=True)
class Labelling:
    """How labels are read, beyond where they are. `default` is a class index, and `end` the column of intervals' ends.

    `shared` is one table for all episodes, whose column `episode` names them. `from_path` is a part of `paths`.
    With `from_start`, the labels' times count from the episode's first stamp.
    """

    default: int = -1
    end: str | None = None
    shared: Stream | None = None
    episode: str | None = None
    from_path: str | None = None
    required: bool = True
    from_start: bool = False


@dataclass(frozen=True)
class Spec:
    """`labels` is an episode's own file or topic of labels. It is None where they come from elsewhere, or nowhere.

    `version` is that of the format. A spec `is_extended` if it is `channels/2` or has a key for recordings, and only
    then does its dataset have the fields that those need. The path of a shared table counts from `folder`.
    """

    windowing: Windowing
    max_duration_s: Fraction | None
    min_coverage: Fraction
    streams: Mapping[str, Stream]
    channels: tuple[Channel, ...]
    labels: Stream | None
    classes: tuple[str, ...]
    labelling: Labelling = Labelling()
    version: int = 1
    is_extended: bool = False
    tolerance_ns: int = 0
    episode_by: str | None = None
    paths: PathPattern | None = None
    folder: Path = field(default=Path(), compare=False)

    @property
    def tables(self) -> list[Stream]:
        return [*self.streams.values(), *([self.labels] if self.labels else [])]

    @property
    def columns(self) -> tuple[str, ...]:
        """The text columns that each episode gets from its path, and from the column that `episode_by` names."""
        parts, by = self.paths.columns if self.paths else (), self.episode_by
        is_column = by and "*" not in by and not name_problem(by) and by not in (*RESERVED, *parts)
        return (*parts, by) if by and is_column else parts

    def with_dialect(self, dialect: Dialect) -> "Spec":
        """What the dialect says wins over what the spec says of each table."""
        given = {key: value for key, value in asdict(dialect).items() if value is not None}

        def changed(stream: Stream) -> Stream:
            return replace(stream, dialect=replace(stream.dialect, **given))

        streams = {name: changed(stream) for name, stream in self.streams.items()}
        labelling = replace(self.labelling, shared=self.labelling.shared and changed(self.labelling.shared))
        return replace(self, streams=streams, labels=self.labels and changed(self.labels), labelling=labelling)
