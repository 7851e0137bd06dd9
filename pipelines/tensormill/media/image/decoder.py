"""An image file as upright uint8 [channels, height, width]."""

import logging
import math
import re
from dataclasses import dataclass
from functools import cache, partial
from typing import Any, BinaryIO, Literal

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageFile, UnidentifiedImageError

from tensormill import ItemError, Refused
from tensormill.media.choices import MAX_PIXELS, Resize, require_number, require_one_of
from tensormill.media.image import depth
from tensormill.media.image.colours import mend_transparency, with_channels
from tensormill.media.sources import Source, open_source
from tensormill.toolkit import harmless

Pixels = NDArray[np.uint8]
Size = tuple[int, int]
"""Height and width. Pillow's sizes are the other way round."""

# Pillow knows others, some of which start programs. TGA has no signature, so it is tried last.
_FORMATS = ("JPEG", "PNG", "WEBP", "GIF", "BMP", "TIFF", "PPM", "AVIF", "JPEG2000", "QOI", "ICO", "PCX", "TGA")
_JPEGS = ("JPEG", "MPO")
_TIFF_SIGNATURES = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_ORIENTATION = 0x0112
_TURNS = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
_IMAGENET_MEAN, _IMAGENET_STD = np.array([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]], np.float32)[..., None, None]
_warned: list[str] = []  # The dark image that this process has warned of, once it has.


@dataclass(frozen=True)
class ImageDecoder:
    """Call it with a path or a file's bytes. A file that is missing, damaged or too large raises `ItemError`.

    `size` is (height, width), "HEIGHTxWIDTH", one number for a square, or None to keep each image's own.
    `value_range` is (low, high), "LOW:HIGH" or "per-image": the values that become 0 and 255 in an image of more than
    8 bits a channel.
    """

    size: Size | int | str | None = None
    resize: Resize = "stretch"
    channels: int = 3
    max_pixels: int = MAX_PIXELS
    value_range: tuple[float, float] | str | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "size", None if self.size is None else _height_and_width(self.size))
        require_one_of("resize", self.resize, Resize)
        require_number("channels", self.channels, 1, 4)
        require_number("max_pixels", self.max_pixels, 1, 1 << 40)
        if self.value_range is not None:
            object.__setattr__(self, "value_range", depth.checked_range(self.value_range))

    @property
    def sample_shape(self) -> tuple[int, int, int]:
        """The channels, height and width of an image. It is refused if images may differ in them."""
        if not isinstance(self.size, tuple):
            raise Refused("images have one shape only if they are given a size.")
        return (self.channels, *self.size)

    def __call__(self, source: Source) -> Pixels:
        pixels, is_deep = self._read(source)
        if is_deep and self.value_range is None and is_dark(pixels) and not _warned:
            _warned.append(name := "an image" if isinstance(source, bytes | bytearray | memoryview) else str(source))
            logging.getLogger("tensormill").warning(
                "%s has over 8 bits a channel and comes out dark, as others may. ImageDecoder's value_range scales "
                'it: give (low, high), such as (0, 4095) for 12 bits, or "per-image".',
                harmless(name),
            )
        return pixels

    def _read(self, source: Source) -> tuple[Pixels, bool]:
        """The pixels, and whether the file has more than 8 bits a channel."""
        with open_source(source) as file:
            try:
                image = self._open(file)
                if not (is_deep := depth.is_deep(image)) or self.value_range is None:
                    return self._decode(image), is_deep
                eight_bits = depth.scaled(image, partial(self._open, file), depth.checked_range(self.value_range))
                return self._decode(eight_bits, _orientation(image)), True
            except (ItemError, MemoryError):
                raise
            except Image.DecompressionBombError as error:
                limit = min(self.max_pixels, 2 * (Image.MAX_IMAGE_PIXELS or 0))
                raise ItemError(f"the image is past the limit of {limit:,} pixels (see --max-pixels)") from error
            except UnidentifiedImageError as error:
                file.seek(0)
                if file.read(4) in _TIFF_SIGNATURES:
                    raise ItemError(
                        "the TIFF is truncated or damaged, or has 64-bit values or 32-bit colour, which cannot be "
                        "read. Save those as 32-bit grey or 16-bit colour."
                    ) from error
                raise ItemError("not an image in a known format, or its header is damaged") from error
            except Exception as error:  # Pillow's plugins raise many kinds
                raise ItemError(f"the image is truncated or damaged: {error}") from error

    def _open(self, file: BinaryIO) -> ImageFile.ImageFile:
        image = Image.open(file, formats=_formats())
        if image.width * image.height > self.max_pixels:
            raise ItemError(
                f"the image is {image.width:,} by {image.height:,}, "
                f"past the limit of {self.max_pixels:,} pixels (see --max-pixels)"
            )
        if image.format == "PNG":
            image.verify()  # loading skips the checksums, and this uses the image up
            image = Image.open(file, formats=["PNG"])
            mend_transparency(image)
        elif image.format == "TIFF":
            depth.mend_tiff(image)
        elif image.format in _JPEGS:
            vars(image)["load_read"] = partial(_read_more, file)
        return image

    def _decode(self, image: Image.Image, orientation: int | None = None) -> Pixels:
        if image.format not in _JPEGS:
            image.load()  # which turns a TIFF upright, and finds EXIF at the end of a PNG
        orientation = orientation or _orientation(image)
        if not isinstance(self.size, tuple) or self.resize == "crop-or-pad":
            image = with_channels(image, self.channels)
        else:
            image = self._scaled(image, self.size if orientation >= 5 else self.size[::-1])
        pixels = _planes(image.transpose(_TURNS[orientation]) if orientation > 1 else image, self.channels)
        if isinstance(self.size, tuple) and pixels.shape[1:] != self.size:
            return _centred(pixels, self.size, "constant" if self.resize == "pad" else "edge")
        return pixels

    def _scaled(self, image: Image.Image, target: tuple[int, ...]) -> Image.Image:
        """Before it is turned upright, while there are few pixels to turn. `target` is (width, height) as stored.

        A JPEG is decoded at 1/2, 1/4 or 1/8 of its size where that still leaves enough pixels.
        """
        full = image.size
        scales = [wanted / size for wanted, size in zip(target, full, strict=True)]
        if self.resize != "stretch":
            scales = [max(scales) if self.resize == "crop" else min(scales)] * 2
        scaled = [max(1.0, size * scale) for size, scale in zip(full, scales, strict=True)]
        drafted = image.draft(None, (math.ceil(scaled[0] - 1e-6), math.ceil(scaled[1] - 1e-6)))
        width, height = drafted[1][2:] if drafted else full  # a drafted image's last pixel is only partly real
        size = min(target[0], round(scaled[0])), min(target[1], round(scaled[1]))
        left, top = 0.0, 0.0
        if self.resize == "crop":
            left, top = width * max(0, 1 - size[0] / scaled[0]) / 2, height * max(0, 1 - size[1] / scaled[1]) / 2
        box = left, top, width - left, height - top
        return with_channels(image, self.channels).resize(size, Image.Resampling.BILINEAR, box)


def is_dark(images: Pixels) -> Any:
    """Whether each image of [..., channels, height, width] has no bright pixel. Alpha does not count."""
    return images[..., : 1 if images.shape[-3] < 3 else 3, :, :].max(axis=(-3, -2, -1)) <= depth.DARK


def is_deep_file(path: Source) -> bool:
    """Whether its header says that it has more than 8 bits a channel."""
    try:
        with open_source(path) as file:
            return depth.is_deep(Image.open(file, formats=_formats()))
    except Exception:  # It has changed since it was decoded, and the next build will say how.
        return False


def images_as_float(images: Pixels, normalize: Literal["imagenet1k"] | None = None) -> NDArray[np.float32]:
    """uint8 [..., channels, height, width] as float32 in [0, 1], or then standardised as ImageNet's models expect."""
    if (images := np.asarray(images)).dtype != np.uint8:
        raise Refused(f"images_as_float takes uint8, not {images.dtype.name}.")
    floats = np.divide(images, np.float32(255), dtype=np.float32)
    if normalize is not None:
        require_one_of("normalize", normalize, Literal["imagenet1k"])
        if images.shape[-3:-2] != (3,):
            raise Refused(f"imagenet1k is for images of 3 channels, and these have the shape {images.shape}.")
        floats -= _IMAGENET_MEAN
        floats /= _IMAGENET_STD
    return floats


@cache
def _formats() -> list[str]:
    Image.init()
    return [name for name in _FORMATS if name in Image.OPEN]


def _read_more(file: BinaryIO, size: int) -> bytes:
    """In place of Pillow's own, which ends a JPEG in grey once any library has set `LOAD_TRUNCATED_IMAGES`."""
    if not (content := file.read(size)):
        raise OSError("the file ends before the picture does")
    return content


def _height_and_width(size: Any) -> Size:
    text = size if isinstance(size, str) else "x".join(map(str, np.atleast_1d(size)))
    match = re.fullmatch(r"([0-9]{1,9})(?:[x×]([0-9]{1,9}))?", text.lower().replace(" ", ""))
    height, width = (int(match[1]), int(match[2] or match[1])) if match else (0, 0)
    if not 0 < height * width <= MAX_PIXELS:
        raise Refused(f"--size {size}: give HEIGHTxWIDTH, such as 224x224, of at most {MAX_PIXELS:,} pixels.")
    return height, width


def _orientation(image: Image.Image) -> int:
    """EXIF's number, or 1 (upright) if it is absent, out of range or broken: the pixels are still good."""
    try:
        number = image.getexif().get(_ORIENTATION)
        return int(number) if number in _TURNS else 1
    except Exception:
        return 1


def _planes(image: Image.Image, channels: int) -> Pixels:
    bands = image.split() if len(image.mode) > 1 else (image,)
    planes = np.empty((channels, image.height, image.width), np.uint8)
    for plane, band in zip(planes, (bands[0],) * (channels - len(bands)) + bands, strict=True):
        plane[:] = np.frombuffer(band.tobytes(), np.uint8).reshape(plane.shape)
    return planes


def _centred(pixels: Pixels, size: Size, padding: Literal["constant", "edge"]) -> Pixels:
    """Cropped or padded on each axis, by the smaller half on the left and top."""
    spare = [have - wanted for have, wanted in zip(pixels.shape[1:], size, strict=True)]
    top, left = (max(0, extra) // 2 for extra in spare)
    margins = [(short // 2, short - short // 2) for short in (max(0, -extra) for extra in spare)]
    return np.pad(pixels[:, top : top + size[0], left : left + size[1]], [(0, 0), *margins], padding)
