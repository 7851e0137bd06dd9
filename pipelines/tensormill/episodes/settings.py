"""The settings of `tensormill build episodes`."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from tensormill import setting
from tensormill.episodes.store.episode import MAX_UNPACKED_BYTES
from tensormill.toolkit import TableSettings

_EXPORT_OPTIONS = ("window_s", "stride_s", "label_rule", "only_channels", "targets", "horizon_s", "around")


@dataclass(frozen=True)
class EpisodesSettings(TableSettings):
    store: Path = setting(kind="selection", help="the folder of episodes, with or without host folders")
    channels: Path = setting(help="the channel spec, in JSON, TOML or YAML; `tensormill init episodes` drafts one")
    validation: Path | None = setting(
        None, kind="selection", help="a table of the episodes to build (default: scan the store, and write one)"
    )
    include_degraded: bool = setting(True, kind="selection", help="build degraded episodes as well as accepted ones")
    max_unpacked_bytes: int = setting(MAX_UNPACKED_BYTES, minimum=1, help="a larger episode is rejected")
    reader: str | Callable[[Path], Any] | None = setting(
        None, kind="code", metavar="FILE.py:NAME", help="a function from a recording's path to a dict of tables"
    )
    window_s: float | None = setting(
        None, kind="export", help="in exports: the windows' length, in place of the spec's"
    )
    stride_s: float | None = setting(
        None, kind="export", help="in exports: the windows' stride, in place of the spec's"
    )
    label_rule: Literal["centre", "last", "majority", "any", "points"] | None = setting(
        None, kind="export", help="in exports: how a window gets its y (default: centre)"
    )
    only_channels: tuple[str, ...] | None = setting(
        None, kind="export", metavar="NAME", help="in exports: X's channels"
    )
    targets: tuple[str, ...] | None = setting(
        None, kind="export", metavar="NAME", help="in exports: channels whose points after each window are its target"
    )
    horizon_s: float | None = setting(None, kind="export", help="in exports: the targets' length")
    around: Literal["labels"] | None = setting(None, kind="export", help="in exports: centre a window on each label")

    @property
    def export_options(self) -> dict[str, Any]:
        """Those that are given, as `open_dataset` takes them."""
        return {name: value for name in _EXPORT_OPTIONS if (value := getattr(self, name)) not in (None, ())}
