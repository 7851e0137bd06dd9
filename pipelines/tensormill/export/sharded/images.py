"""Pixels as PNG files, which hold them exactly."""

import io
from typing import Any

from numpy.typing import NDArray


def png_of(pixels: NDArray[Any]) -> bytes:
    """`pixels` is uint8, [height, width] or [height, width, 1 to 4]. Stronger compression would gain little."""
    from PIL import Image

    file = io.BytesIO()
    Image.fromarray(pixels[..., 0] if pixels.shape[2:] == (1,) else pixels).save(file, "PNG", compress_level=1)
    return file.getvalue()
