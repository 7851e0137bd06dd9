"""Arrays as pictures that lie inside the page. Pillow is imported late, so that a build does not wait for it."""

import base64
import io
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tensormill.drawing.charts import unit_range
from tensormill.drawing.markup import Html, tag

_THUMBNAIL_PIXELS, _HEAT_PIXELS = 160, (256, 480)
_HEAT = np.array([(12, 14, 40), (58, 40, 120), (160, 56, 128), (240, 120, 84), (253, 236, 170)])  # ever lighter


def thumbnail(image: NDArray[Any]) -> Html:
    """Of [1 to 4 channels, height, width]. Values that are not uint8 are stretched to its range."""
    from PIL import Image

    pixels = image if image.dtype == np.uint8 else (255 * np.nan_to_num(unit_range(image))).astype(np.uint8)
    picture = Image.fromarray(pixels[0] if len(pixels) == 1 else np.ascontiguousarray(pixels.transpose(1, 2, 0)))
    small = max(picture.size) <= 64
    picture.thumbnail((_THUMBNAIL_PIXELS, _THUMBNAIL_PIXELS))
    return _inline(picture, "thumbnail blocky" if small else "thumbnail")


def heat_map(values: NDArray[Any]) -> Html:
    """Of [steps, bands], with steps across and the first band at the bottom."""
    from PIL import Image

    rows, columns = (-(-size // most) for size, most in zip(values.T.shape, _HEAT_PIXELS, strict=True))
    levels = np.nan_to_num(unit_range(values.T[::-rows, ::columns]))
    stops = np.linspace(0, 1, len(_HEAT))
    picture = Image.fromarray((255 * levels).astype(np.uint8))
    palette = np.stack([np.interp(np.linspace(0, 1, 256), stops, shades) for shades in _HEAT.T], 1)
    picture.putpalette(palette.astype(np.uint8).tobytes())
    return _inline(picture, "heat")


def _inline(picture: Any, cls: str) -> Html:
    file = io.BytesIO()
    picture.save(file, "PNG")
    return tag("img", src="data:image/png;base64," + base64.b64encode(file.getvalue()).decode(), cls=cls, alt="")
