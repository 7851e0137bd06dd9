"""Images of more than 8 bits a channel: telling them, and scaling a range of their values to 8 bits."""

import math
import re
import sys
from collections.abc import Callable
from typing import Any, Literal, TypeAlias

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageFile

from tensormill import ItemError, Refused

ValueRange: TypeAlias = tuple[float, float] | Literal["per-image"]

DARK = 100
"""A deep image with no pixel brighter than this, of 255, probably uses only part of its type's range."""

ADVICE = (
    "--value-range LOW:HIGH scales that range of values to 0-255, such as 0:4095 for 12 bits, and "
    "--value-range per-image stretches each image between its own extremes."
)

_BITS_PER_SAMPLE, _PLANAR, _SAMPLE_FORMAT, _UNSIGNED = 258, 284, 339, 1
_NATIVE = {"I;16BS": "I;16NS", "I;32BS": "I;32NS", "F;32BF": "F;32NF"}
_PLANES_FAIL = "its 16-bit colours are stored as separate planes, which Pillow cannot read. Save it interleaved."
_DEEP_COLOUR = re.compile(r"(RGB[AX]?|LA);16([BLN])")
_OTHER_BYTE = {"B": "L", "L": "B", "N": "B" if sys.byteorder == "little" else "L"}


def checked_range(given: Any) -> ValueRange:
    if isinstance(given, str) and given == "per-image":
        return "per-image"
    try:
        low, high = map(float, given.split(":") if isinstance(given, str) else given)
    except (TypeError, ValueError):
        low = high = math.nan
    if not 0 < high - low < math.inf:
        raise Refused(f"--value-range {given}: give LOW:HIGH with LOW below HIGH, such as 0:4095, or per-image.")
    return low, high


def is_deep_grey(image: Image.Image) -> bool:
    return image.mode in ("I", "F") or image.mode.startswith("I;")


def is_deep(image: ImageFile.ImageFile) -> bool:
    """Whether the file has over 8 bits a channel that can be read. Call it before loading."""
    return is_deep_grey(image) or bool(image.tile and _DEEP_COLOUR.fullmatch(_raw_mode(image.tile[0])))


def mend_tiff(tiff: ImageFile.ImageFile) -> None:
    """Prevent two misreads by Pillow. Call it before loading.

    libtiff unpacks a compressed file into this machine's byte order, and Pillow swaps signed and float values again.
    Pillow also takes uncompressed planes of 16 bits for planes of 8.
    """
    if tiff.tile and tiff.tile[0].codec_name == "libtiff":
        _set_raw_mode(tiff, _NATIVE.get(raw_mode := _raw_mode(tiff.tile[0]), raw_mode))
    elif _has_deep_planes(tiff):
        raise ItemError(_PLANES_FAIL)


def grey_values(image: Image.Image) -> NDArray[Any]:
    """Pillow takes a TIFF's unsigned 32-bit values as signed."""
    values, tags = np.asarray(image), getattr(image, "tag_v2", {})
    is_unsigned = tags.get(_BITS_PER_SAMPLE) == (32,) and tags.get(_SAMPLE_FORMAT, (_UNSIGNED,))[0] == _UNSIGNED
    return values.view(np.uint32) if is_unsigned and image.mode == "I" else values


def scaled(image: ImageFile.ImageFile, reopen: Callable[[], ImageFile.ImageFile], span: ValueRange) -> Image.Image:
    """A deep image that is not loaded yet, at 8 bits. Values outside the range are clipped, and alpha is kept."""
    if is_deep_grey(image):
        values = grey_values(image)
        alpha = (values != image.info["transparency"]) * np.uint8(255) if "transparency" in image.info else None
    else:
        values, alpha = _colour_values(image, reopen)
    least, most = float(values.min()), float(values.max())
    if math.isnan(least) or (span == "per-image" and not math.isfinite(most - least)):
        raise ItemError("its values include NaN or infinity, which have no brightness. Replace them.")
    low, high = (least, most) if span == "per-image" else span
    shares = (values.astype(np.float64) - low) / (high - low or 1)
    result = Image.fromarray(np.rint(255 * shares.clip(0, 1)).astype(np.uint8))
    if alpha is not None:
        result.putalpha(Image.fromarray(alpha))
    return result


def _colour_values(image: ImageFile.ImageFile, reopen: Callable[[], ImageFile.ImageFile]) -> tuple[NDArray[Any], Any]:
    """Pillow keeps only the high byte of 16-bit colour, so a second decode with the byte order swapped gets the low."""
    if _has_deep_planes(image):
        raise ItemError(_PLANES_FAIL)
    layout, _, order = _raw_mode(image.tile[0]).partition(";16")
    high, again = np.asarray(image), reopen()
    if layout == "LA":  # Its four bytes are read as four bands.
        bands = _decoded_as(again, "RGBA")
        return bands[..., 0].astype(np.uint16) << 8 | bands[..., 1], bands[..., 2]
    values = high[..., :3].astype(np.uint16) << 8 | _decoded_as(again, f"{layout};16{_OTHER_BYTE[order]}")[..., :3]
    if "transparency" in image.info:
        return values, (values != image.info["transparency"]).any(axis=2) * np.uint8(255)
    return values, high[..., 3] if image.mode == "RGBA" else None


def _has_deep_planes(image: Image.Image) -> bool:
    tags = getattr(image, "tag_v2", {})
    return tags.get(_PLANAR) == 2 and len(image.getbands()) > 1 and 16 in tags.get(_BITS_PER_SAMPLE, ())


def _raw_mode(tile: Any) -> str:
    return str(tile.args[0] if isinstance(tile.args, tuple) and tile.args else tile.args)


def _decoded_as(image: ImageFile.ImageFile, raw_mode: str) -> NDArray[np.uint8]:
    _set_raw_mode(image, raw_mode)
    return np.asarray(image)


def _set_raw_mode(image: ImageFile.ImageFile, raw_mode: str) -> None:
    image.tile = [
        tile._replace(args=(raw_mode, *tile.args[1:]) if isinstance(tile.args, tuple) else raw_mode)
        for tile in image.tile
    ]
