"""Images of more than 8 bits a channel: the warning for dark ones, and the setting that scales them."""

import struct
import zlib

import numpy as np
import pytest
from PIL import Image

import tensormill
from made.media import encoded, picture
from scripted import Script
from tensormill import ItemError, Refused
from tensormill.media import ImageDecoder
from tensormill.media.image import decoder

LEVELS = np.array([[0, 51, 102], [153, 204, 255]])
COLOURS = np.stack([LEVELS, LEVELS[::-1], 255 - LEVELS], axis=2)


def tiff(values, deflated=False):
    """One strip of [height, width] or [height, width, 3], in the array's own type and byte order."""
    order, data = ">" if values.dtype.byteorder == ">" else "<", values.tobytes()
    data, channels = zlib.compress(data) if deflated else data, np.atleast_3d(values).shape[2]
    tags = {256: values.shape[1], 257: len(values), 258: 8 * values.itemsize, 259: 8 if deflated else 1}
    tags |= {262: 1 + (channels > 1), 273: 134, 277: channels, 278: len(values), 279: len(data)}
    tags[339] = "uif".index(values.dtype.kind) + 1
    entries = b"".join(struct.pack(f"{order}HHIH2x", tag, 3, 1, value) for tag, value in tags.items())
    return (b"MM" if order == ">" else b"II") + struct.pack(f"{order}HIH", 42, 8, 10) + entries + bytes(4) + data


def png(values):
    """16 bits a channel, of [height, width] or [height, width, channels]."""
    height, width, channels = np.atleast_3d(values).shape
    chunks = {
        b"IHDR": struct.pack(">2I5B", width, height, 16, [0, 4, 2, 6][channels - 1], 0, 0, 0),
        b"IDAT": zlib.compress(b"".join(b"\0" + row.astype(">u2").tobytes() for row in values)),
        b"IEND": b"",
    }
    framed = (struct.pack(">I", len(d)) + n + d + struct.pack(">I", zlib.crc32(n + d)) for n, d in chunks.items())
    return b"\x89PNG\r\n\x1a\n" + b"".join(framed)


@pytest.mark.parametrize(
    ("dtype", "low", "step"),
    [("<u2", 0, 16), (">u2", 0, 16), ("<i2", -1000, 8), (">i2", -1000, 8), ("<i4", -(10**6), 10**4),
     ("<u4", 0, 2**24), ("<f4", -1, 1 / 128), (">f4", 0, 1 / 253)],
)  # fmt: skip
@pytest.mark.parametrize("deflated", [False, True])
def test_a_range_or_its_own_extremes_scale_a_grey_tiff_of_any_type(dtype, low, step, deflated):
    data = tiff((low + step * LEVELS).astype(dtype), deflated)
    for value_range in ((low, low + 255 * step), f"{low}:{low + 255 * step}", "per-image"):
        assert ImageDecoder(channels=1, value_range=value_range)(data)[0].tolist() == LEVELS.tolist()


@pytest.mark.parametrize(
    "data",
    [png(3 * COLOURS), *(tiff((3 * COLOURS).astype(t), d) for t in ("<u2", ">u2") for d in (False, True))],
    ids=len,
)
def test_colour_of_16_bits_is_scaled_from_both_of_its_bytes(data):
    assert ImageDecoder(value_range="0:765")(data).transpose(1, 2, 0).tolist() == COLOURS.tolist()


@pytest.mark.parametrize("colours", [LEVELS[..., None], COLOURS])
def test_alpha_is_not_scaled(colours):
    data = png(np.dstack([3 * colours, 257 * LEVELS[::-1]]))
    found = ImageDecoder(channels=colours.shape[2] + 1, value_range="per-image")(data)
    assert found.transpose(1, 2, 0).tolist() == np.dstack([colours, LEVELS[::-1]]).tolist()


@pytest.mark.parametrize("format", ["PNG", "TIFF"])
def test_a_scaled_image_is_turned_upright_and_clipped(format):
    exif = Image.Exif()
    exif[0x0112] = 6
    data = encoded(Image.fromarray(np.array([[5, 61, 4000]], np.uint16)), format, exif=exif)
    assert ImageDecoder(channels=1, value_range="10:265")(data).tolist() == [[[0], [51], [255]]]


def test_the_range_leaves_images_of_8_bits_alone():
    data = encoded(picture(), "PNG")
    assert np.array_equal(ImageDecoder(value_range="0:4095")(data), ImageDecoder()(data))


def test_values_of_unknown_scale_name_the_setting_and_nan_always_fails():
    with pytest.raises(ItemError, match=r"from -255 to 0.*--value-range"):
        ImageDecoder()(tiff(-LEVELS.astype("<i2")))
    with pytest.raises(ItemError, match="NaN"):
        ImageDecoder(value_range="0:1")(tiff(np.array([[0, np.nan]], "<f4")))


@pytest.mark.parametrize("values", [LEVELS.astype("<f8"), COLOURS.astype("<f4")])
def test_a_tiff_too_deep_for_pillow_fails_with_the_cure(values):
    with pytest.raises(ItemError, match="32-bit grey or 16-bit colour"):
        ImageDecoder(value_range="per-image")(tiff(values))


@pytest.mark.parametrize("value_range", ["auto", "5:5", "9:1", "0:inf", "1:2:3", 4095, (0, None)])
def test_a_range_that_is_none_is_refused(value_range):
    with pytest.raises(Refused, match="LOW:HIGH"):
        ImageDecoder(value_range=value_range)


def test_a_decoder_warns_of_its_first_dark_image(caplog, monkeypatch):
    monkeypatch.setattr(decoder, "_warned", [])
    for step in (257, 16, 16):
        ImageDecoder()(png(step * LEVELS))
    assert caplog.text.count("comes out dark") == 1


def test_a_build_names_the_deep_images_that_come_out_dark_until_they_are_scaled(quick, tmp_path):
    dark = {"12-bit.png": png(16 * LEVELS), "colour.png": png(16 * COLOURS), "int.tif": tiff(LEVELS.astype("<i4"))}
    dark["float.tif"] = tiff((LEVELS / 253).astype("<f4"))
    others = {"bright.png": png(257 * LEVELS), "night.png": encoded(Image.new("L", (3, 2), 4), "PNG")}
    (tmp_path / "in").mkdir()
    for name, data in (dark | others).items():
        (tmp_path / "in" / name).write_bytes(data)
    settings = {"inputs": str(tmp_path / "in"), "kind": "image", "size": "2x3", "export": "none"}
    quick("media", script := Script(), **settings)
    (warning,) = (text for text in script.notices if "--value-range" in text)
    assert {name for name in dark | others if name in warning} == set(dark)
    quick("media", script := Script(), tmp_path / "scaled", value_range="per-image", **settings)
    assert not any("--value-range" in text for text in script.notices)
    rows = tensormill.open_dataset(tmp_path / "scaled")
    assert all(row["image"][0].tolist() == LEVELS.tolist() for row in rows if row["path"] in dark)
