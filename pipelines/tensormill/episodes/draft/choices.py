"""What the user tells `init`, where it would otherwise guess."""

from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path

from tensormill.episodes.readers.users import UserReader
from tensormill.episodes.spec.paths import PathPattern
from tensormill.tables import Dialect


@dataclass(frozen=True)
class Choices:
    """The flags of `init`, the classes of the spec that it replaces, and the `folder` from which its paths count."""

    dialect: Dialect = Dialect()
    limit: int = 200
    label: str | None = None
    labels: Path | None = None
    default_label: str | None = None
    topics: tuple[str, ...] = ()
    rate_hz: Fraction | None = None
    paths: PathPattern | None = None
    episode_by: str | None = None
    reader: UserReader | None = None
    hz: Fraction | None = None
    window_s: Fraction | None = None
    stride_s: Fraction | None = None
    earlier_classes: tuple[str, ...] = ()
    folder: Path = Path()
