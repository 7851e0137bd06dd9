"""What the pipeline makes of a file of each kind: its fields, and the row that fills them."""

import contextlib
import math
from collections.abc import Iterable, Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any

from tensormill.dataset.schema import Field
from tensormill.errors import ItemError

_BATCH_BYTES = 16 << 20


class Images:
    names = ("image",)

    def __init__(self, options: Mapping[str, Any]) -> None:
        from tensormill.media.images import ImageDecoder

        self._decoder = ImageDecoder(**options)
        self.batch_size = max(1, min(256, _BATCH_BYTES // math.prod(self._decoder.sample_shape)))

    def look_at(self, paths: Iterable[Path]) -> None:
        """The settings alone give the shape."""

    def fields(self) -> dict[str, Field]:
        return {"image": Field("uint8", self._decoder.sample_shape)}

    def made_with(self) -> dict[str, Any]:
        return {name: value for name, value in asdict(self._decoder).items() if name != "max_pixels"}

    def info(self) -> dict[str, Any]:
        return {"resize": self._decoder.resize}

    def setup(self) -> None:
        """Pillow has a limit of its own, for the whole process, which must not come before ours."""
        from PIL import Image

        Image.MAX_IMAGE_PIXELS = max(Image.MAX_IMAGE_PIXELS or 0, self._decoder.max_pixels)

    def row(self, path: Path) -> dict[str, Any]:
        return {"image": self._decoder(path)}


class Audio:
    names = ("features", "length", "sample_rate")
    batch_size = 32

    def __init__(self, options: Mapping[str, Any]) -> None:
        from tensormill.media.audio import AudioDecoder

        self._decoder = AudioDecoder(**options)
        self._only_rate: int | None = None

    def look_at(self, paths: Iterable[Path]) -> None:
        """Where the shape depends on the rate and none was given, the first readable file's is the only one."""
        from tensormill.media.sound import open_sound

        for path in paths if self._decoder.needs_one_rate else ():
            with contextlib.suppress(ItemError):
                self._only_rate = open_sound(path).samplerate
                return

    def fields(self) -> dict[str, Field]:
        shape = self._decoder.shape_at(self._only_rate)
        return {"features": Field("float32", shape), "length": Field("int64"), "sample_rate": Field("int64")}

    def made_with(self) -> dict[str, Any]:
        return {**asdict(self._decoder), "(the first file's rate)": self._only_rate}

    def info(self) -> dict[str, Any]:
        return {"features": self._decoder.features, "masks": {"features": "length"}}

    def setup(self) -> None:
        """Nothing is loaded."""

    def row(self, path: Path) -> dict[str, Any]:
        clip = self._decoder.clip(path)
        if self._only_rate not in (None, clip.sample_rate):
            raise ItemError(
                f"its rate is {clip.sample_rate:,} Hz and the first file's is {self._only_rate:,} Hz, so their "
                f"{self._decoder.features} features differ in shape. Give --sample-rate to resample them all."
            )
        return clip._asdict()
