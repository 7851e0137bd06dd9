"""What a channel spec (`channels/1`) says, once it has been checked."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from fractions import Fraction
from typing import Literal

from tensormill.episodes.grid.windows import Windowing
from tensormill.episodes.spec.stream import Stream as Stream  # released pickles look for it here
from tensormill.tables import Dialect

Method = Literal["linear", "previous", "mean", "counter"]


@dataclass(frozen=True)
class Channel:
    name: str
    stream: str
    field: str
    method: Method
    max_gap_ns: int


@dataclass(frozen=True)
class Spec:
    """`labels` is the file of phase changes. It is None where a stream has a `label` column, or nothing has."""

    windowing: Windowing
    max_duration_s: Fraction
    min_coverage: Fraction
    streams: Mapping[str, Stream]
    channels: tuple[Channel, ...]
    labels: Stream | None
    classes: tuple[str, ...]

    @property
    def tables(self) -> list[Stream]:
        return [*self.streams.values(), *([self.labels] if self.labels else [])]

    def with_dialect(self, dialect: Dialect) -> "Spec":
        """What the dialect says wins over what the spec says of each table."""
        given = {key: value for key, value in asdict(dialect).items() if value is not None}

        def changed(stream: Stream) -> Stream:
            return replace(stream, dialect=replace(stream.dialect, **given))

        streams = {name: changed(stream) for name, stream in self.streams.items()}
        return replace(self, streams=streams, labels=self.labels and changed(self.labels))
