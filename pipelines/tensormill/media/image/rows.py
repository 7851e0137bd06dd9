"""What the pipeline makes of an image file."""

import math
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import asdict
from itertools import compress
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from tensormill import Field, Item
from tensormill.media.image import depth
from tensormill.media.image.decoder import ImageDecoder, is_dark, is_deep_file
from tensormill.toolkit import StoredDataset, counted, harmless

_BATCH_BYTES = 16 << 20
_NAMES_SHOWN = 20
_NEVER_DEEP = (".jpg", ".jpeg", ".webp", ".gif", ".bmp")


class ImageRows:
    names = ("image",)

    def __init__(self, options: Mapping[str, Any]) -> None:
        self._decoder = ImageDecoder(**options)
        self.batch_size = max(1, min(256, _BATCH_BYTES // math.prod(self._decoder.sample_shape)))

    def look_at(self, paths: Iterable[Path] | None) -> None:
        """The settings alone give the shape."""

    def fields(self) -> dict[str, Field]:
        return {"image": Field("uint8", self._decoder.sample_shape)}

    def made_with(self) -> dict[str, Any]:
        """A `value_range` that is not given is left out, so that datasets from before that setting stay up to date."""
        given = {name: value for name, value in asdict(self._decoder).items() if value is not None}
        return {name: value for name, value in given.items() if name != "max_pixels"}

    def info(self) -> dict[str, Any]:
        return {"resize": self._decoder.resize}

    def setup(self) -> None:
        """Pillow has a limit of its own, for the whole process, which must not come before ours."""
        Image.MAX_IMAGE_PIXELS = max(Image.MAX_IMAGE_PIXELS or 0, self._decoder.max_pixels)

    def row(self, path: Path | bytes) -> dict[str, Any]:
        return {"image": self._decoder._read(path)[0]}  # It does not warn, because `remarks` names all dark images.

    def remarks(self, stored: StoredDataset, items: Iterable[Item] | None) -> Iterator[str]:
        """Name the images of more than 8 bits that came out dark. Only the headers of dark images are opened."""
        dark = set(self._dark_paths(stored)) if self._decoder.value_range is None else set()
        if items is None:  # The members of shards are not at hand, so their depth is unknown.
            if dark:
                shown = harmless(", ".join(sorted(dark)[:_NAMES_SHOWN])) + ", ..." * (len(dark) > _NAMES_SHOWN)
                yield f"{counted(len(dark), 'image')} came out dark: {shown}. If they have over 8 bits: {depth.ADVICE}"
            return
        files = {item.value[0]: item.files[0] for item in items if item.files and item.value[0] in dark} if dark else {}
        if names := [name for name, path in files.items() if is_deep_file(path)]:
            shown = harmless(", ".join(names[:_NAMES_SHOWN])) + (", ..." if len(names) > _NAMES_SHOWN else "")
            count = counted(len(names), "image")
            yield f"{count} of over 8 bits a channel came out dark or black: {shown}. {depth.ADVICE}"

    def _dark_paths(self, stored: StoredDataset) -> Iterator[str]:
        for first, last in stored.ranges():
            paths = stored.read(first, last, ["path"]).columns["path"].to_pylist()
            for start in range(0, len(paths), self.batch_size):
                some = paths[start : start + self.batch_size]
                if not all(path.lower().endswith(_NEVER_DEEP) for path in some):
                    images = stored.read(first + start, first + start + len(some), ["image"]).arrays["image"]
                    yield from compress(some, is_dark(np.asarray(images)))
