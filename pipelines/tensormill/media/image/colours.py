"""Any of Pillow's modes as 8 bits a channel."""

import numpy as np
from PIL import Image, ImageFile

from tensormill import ItemError
from tensormill.media.image.depth import ADVICE, grey_values, is_deep_grey

_MODES = {1: "L", 2: "LA", 3: "RGB", 4: "RGBA"}
_BITS_PER_SAMPLE = 258


def with_channels(image: Image.Image, channels: int) -> Image.Image:
    """In the mode for this many channels, except that grey stays grey, which is quicker to resize.

    Alpha that is not wanted is dropped, with no background put behind it.
    """
    if is_deep_grey(image):
        image = _eight_bit_grey(image)
    grey = channels < 3 or image.mode in ("1", "L", "LA")
    mode = _MODES[(1 if grey else 3) + (channels % 2 == 0)]
    if image.mode == "LAB":
        image = image.convert("RGB")
    elif image.mode != mode and "transparency" in image.info:
        image = image.convert("RGBA")  # the only mode to which Pillow carries every kind of transparency
    return image if image.mode == mode else image.convert(mode)


def mend_transparency(png: ImageFile.ImageFile) -> None:
    """Pillow scales grey of 2 or 4 bits to 8, but not the level that is transparent. Call it before loading."""
    scale = {"L;2": 85, "L;4": 17}.get(str(png.tile[0].args), 1)
    if scale > 1 and png.info.get("transparency", 256) * scale < 256:
        png.info["transparency"] *= scale


def _eight_bit_grey(image: Image.Image) -> Image.Image:
    """Pillow's own conversion clips where it should scale."""
    values = grey_values(image)
    low, high = values.min(), values.max()
    if not (low >= 0 and high <= (255 if image.mode == "F" else 65535)):
        raise ItemError(f"its values run from {low:g} to {high:g}, so their scale is unknown. {ADVICE}")
    if image.mode == "F":
        return Image.fromarray(np.rint(values * (255 if high <= 1 else 1)).astype(np.uint8))
    bits = min(16, getattr(image, "tag_v2", {}).get(_BITS_PER_SAMPLE, [16])[0])
    grey = Image.fromarray((values >> (bits - 8)).astype(np.uint8))
    if "transparency" in image.info:
        grey.putalpha(Image.fromarray((values != image.info["transparency"]) * np.uint8(255)))
    return grey
