"""Pixels as PNG files, which hold them exactly."""

import io
from typing import Any

from numpy.typing import NDArray


def png_of(pixels: NDArray[Any], *, channels_first: bool) -> bytes:
    """`pixels` is uint8, with up to 4 channels or no axis for them. Stronger compression would gain little."""
    from PIL import Image

    file, pixels = io.BytesIO(), pixels.transpose(1, 2, 0) if channels_first else pixels
    Image.fromarray(pixels[..., 0] if pixels.shape[2:] == (1,) else pixels).save(file, "PNG", compress_level=1)
    return file.getvalue()
