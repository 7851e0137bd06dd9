"""The media pipeline's settings."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from tensormill import Refused, setting
from tensormill.media.choices import MAX_PIXELS, Features, Resize, Window, flag_of
from tensormill.toolkit import TableSettings

_OF_KIND = {
    "image": ("size", "resize", "channels", "max_pixels", "value_range"),
    "audio": (
        "features", "sample_rate", "max_seconds", "channel", "bands", "window", "window_seconds", "shift_seconds",
        "fft_size", "normalize", "pad_value",
    ),
}  # fmt: skip


@dataclass(frozen=True)
class MediaSettings(TableSettings):
    """A setting of one kind of media is None unless it is given, so that the other kind can refuse it."""

    manifest: Path | None = setting(
        None, kind="selection", metavar="FILE", help="a table with a path column, relative to its own folder"
    )
    inputs: str | None = setting(
        None, kind="selection", metavar="FOLDER", help="in place of a manifest; its class folders give the label"
    )
    samples: str | None = setting(
        None, kind="selection", metavar="GLOB", help="in place of a manifest: tar or zip shards, as in WebDataset"
    )
    kind: Literal["image", "audio"] = setting(help="image or audio")

    size: str | None = setting(None, metavar="HxW", help="image: height and width, such as 224x224")
    resize: Resize | None = setting(None, help="image: how another shape is made to fit (default: stretch)")
    channels: int | None = setting(None, help="image: 1 grey, 2 grey and alpha, 3 RGB (default), 4 RGBA")
    max_pixels: int | None = setting(None, kind="run", help=f"image: larger ones fail (default: {MAX_PIXELS:,})")

    features: Features | None = setting(None, help="audio: what to compute (default: fbank, as Kaldi does)")
    sample_rate: int | None = setting(None, metavar="HZ", help="audio: resample to this (default: each file's own)")
    max_seconds: float | None = setting(None, metavar="S", help="audio: crop or pad to this (default: ragged)")
    channel: int | None = setting(None, help="audio: take this one, from 0 (default: the mean of all)")
    bands: int | None = setting(None, help="audio: mel bands (default: 80)")
    window: Window | None = setting(None, help="audio: the window (default: povey for fbank, else hamming)")
    window_seconds: float | None = setting(None, metavar="S", help="audio: default 0.025 for fbank, else 0.04")
    shift_seconds: float | None = setting(None, metavar="S", help="audio: default 0.01 for fbank, else 0.02")
    fft_size: int | None = setting(None, help="audio: default the window's, for fbank raised to a power of two")
    normalize: Literal["per-file"] | None = setting(None, help="audio: standardise each value over the clip")
    pad_value: float | None = setting(None, help="audio: what --max-seconds pads with (default: 0)")

    folders: str | None = setting(
        None, kind="selection", metavar="LEVELS", help="what the files' folders are, such as split/label"
    )
    value_range: str | None = setting(
        None, metavar="LOW:HIGH", help="image: the 16-bit, 32-bit or float values that become 0 and 255, or per-image"
    )

    def decoder_options(self) -> dict[str, Any]:
        """The keywords for this kind's decoder."""
        given = {name: kind for kind, names in _OF_KIND.items() for name in names if getattr(self, name) is not None}
        for name, kind in given.items():
            if kind != self.kind:
                raise Refused(f"{flag_of(name)} is for --kind {kind}, not {self.kind}. Leave it out.")
        if self.kind == "image" and self.size is None:
            raise Refused("--kind image needs --size, the height and width to store, such as --size 224x224.")
        return {name: getattr(self, name) for name in given}
