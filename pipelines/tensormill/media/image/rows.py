"""What the pipeline makes of an image file."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any

from PIL import Image

from tensormill import Field
from tensormill.media.image.decoder import ImageDecoder

_BATCH_BYTES = 16 << 20


class ImageRows:
    names = ("image",)

    def __init__(self, options: Mapping[str, Any]) -> None:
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
        Image.MAX_IMAGE_PIXELS = max(Image.MAX_IMAGE_PIXELS or 0, self._decoder.max_pixels)

    def row(self, path: Path) -> dict[str, Any]:
        return {"image": self._decoder(path)}
