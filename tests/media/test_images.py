import io
import os

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageOps

import needs
from made.media import encoded, picture
from tensormill import ItemError, Refused
from tensormill.media import ImageDecoder, images_as_float

BILINEAR = Image.Resampling.BILINEAR


def planes(image):
    return np.atleast_3d(np.asarray(image)).transpose(2, 0, 1)


def difference(one, other):
    assert one.shape == other.shape
    return np.abs(one.astype(int) - other).mean()


def oriented(number):
    exif = Image.Exif()
    exif[0x0112] = number
    return exif


def test_every_pngsuite_file_has_the_expected_colours():
    expected = np.load(needs.shared("media", "expected", "pngsuite_rgba.npz"))
    for stem, rgba in expected.items():
        wanted = planes(rgba >> 8 if rgba.dtype == np.uint16 else rgba)
        path = needs.shared("media", "pngsuite", f"{stem}.png")
        assert np.array_equal(ImageDecoder()(path), wanted[:3]), stem
        assert np.array_equal(ImageDecoder(channels=4)(path), wanted), stem


def test_real_formats_are_close_to_their_reference():
    decoder, folder = ImageDecoder(64), needs.shared("media", "formats")
    for path in set(folder.glob("coffee_*")) - {folder / "coffee_animated.gif"}:
        grey = ImageDecoder(64, channels=1) if "grey" in path.name else decoder
        assert difference(grey(path), grey(folder / "coffee_reference.png")) < 15, path.name


def test_large_photographs_differ_from_a_full_decode_by_under_one_level():
    for path in needs.shared("media", "photos_large").iterdir():
        assert difference(ImageDecoder(224)(path), planes(Image.open(path).resize((224, 224), BILINEAR))) < 1


@given(
    st.tuples(st.integers(40, 400), st.integers(40, 400)),
    st.tuples(st.integers(12, 60), st.integers(12, 60)),
    st.integers(1, 8),
    st.sampled_from(["stretch", "crop"]),
)
def test_a_drafted_jpeg_is_close_to_a_full_decode_turned_upright(shape, size, orientation, resize):
    data = encoded(picture(0, *shape), "JPEG", quality=95, subsampling=0, exif=oriented(orientation))
    upright = ImageOps.exif_transpose(Image.open(io.BytesIO(data)))
    plain = upright.resize(size[::-1], BILINEAR) if resize == "stretch" else ImageOps.fit(upright, size[::-1], BILINEAR)
    assert difference(ImageDecoder(size, resize)(data), planes(plain)) < 1.5


@pytest.mark.parametrize("format", ["PNG", "TIFF", "WEBP"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_lossless_formats_come_out_upright(format, orientation):
    data = encoded(picture(), format, lossless=True, exif=oriented(orientation))
    as_png = Image.open(io.BytesIO(encoded(picture(), "PNG", exif=oriented(orientation))))
    assert np.array_equal(ImageDecoder()(data), planes(ImageOps.exif_transpose(as_png)))


@pytest.mark.filterwarnings("ignore:.*EXIF")
@pytest.mark.parametrize("exif", [b"Exif\0\0garbage!", b"Exif\0\0II*\0\xff\xff\0\0", oriented(9), oriented(0)])
def test_broken_exif_does_not_lose_the_pixels(exif):
    assert np.array_equal(
        ImageDecoder()(encoded(picture(), "JPEG", exif=exif)), ImageDecoder()(encoded(picture(), "JPEG"))
    )


@pytest.mark.parametrize("format", ["PNG", "TIFF", "PPM"])
def test_16_bit_grey_is_scaled_not_clipped(format):
    image = Image.fromarray(np.array([[0, 255, 256, 40000, 65535]], np.uint16))
    assert ImageDecoder()(encoded(image, format)).tolist() == [[[0, 0, 1, 156, 255]]] * 3


def test_floats_are_scaled_where_their_range_is_plain():
    def decoded(*values):
        return ImageDecoder(channels=1)(encoded(Image.fromarray(np.array([values], np.float32)), "TIFF"))

    assert decoded(0, 0.2, 1).tolist() == decoded(0, 51, 255).tolist() == [[[0, 51, 255]]]
    with pytest.raises(ItemError, match="from -4 to 900"):
        decoded(-4, 900)


@pytest.mark.parametrize("mode", ["1", "L", "LA", "P", "PA", "RGB", "RGBA", "CMYK", "YCbCr", "LAB"])
@pytest.mark.parametrize("channels", [1, 2, 3, 4])
def test_every_mode_gives_every_number_of_channels(mode, channels):
    white = Image.new("RGB", (5, 4), "white").convert("P" if mode == "PA" else "RGB").convert(mode)
    pixels = ImageDecoder((2, 3), channels=channels)(encoded(white, "TIFF"))
    assert (pixels.shape, pixels.dtype) == ((channels, 2, 3), np.uint8) and pixels.min() >= 254


def test_an_animation_gives_its_first_frame():
    red, blue = (Image.new("RGB", (4, 4), colour) for colour in ("red", "blue"))
    assert ImageDecoder(1)(encoded(red, "GIF", save_all=True, append_images=[blue])).ravel().tolist() == [255, 0, 0]


def test_alpha_is_dropped_or_kept_last():
    data = encoded(Image.new("RGBA", (4, 4), (200, 100, 0, 0)), "PNG")
    found = [ImageDecoder(4, channels=channels)(data)[:, 0, 0].tolist() for channels in (1, 2, 3, 4)]
    assert found == [[118], [118, 0], [200, 100, 0], [200, 100, 0, 0]]


def test_pad_keeps_the_whole_picture_between_black_bars():
    pixels = ImageDecoder("5x4", "pad", 1)(encoded(Image.new("L", (40, 20), 9), "PNG"))
    assert pixels[0].tolist() == [[0] * 4, [9] * 4, [9] * 4, [0] * 4, [0] * 4]


def test_crop_or_pad_repeats_edges_and_takes_the_centre_without_scaling():
    image = Image.fromarray(np.arange(10, dtype=np.uint8).reshape(2, 5))
    pixels = ImageDecoder("5x3", "crop-or-pad", 1)(encoded(image, "PNG"))
    assert pixels[0].tolist() == [[1, 2, 3]] * 2 + [[6, 7, 8]] * 3


@pytest.mark.parametrize("resize", ["stretch", "crop", "pad", "crop-or-pad"])
@pytest.mark.parametrize("shape", [(1, 1), (1, 900), (900, 1)])
def test_extreme_shapes_fit(resize, shape):
    assert ImageDecoder("7x9", resize)(encoded(picture(0, *shape), "JPEG")).shape == (3, 7, 9)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("format", ["JPEG", "PNG", "GIF", "WEBP", "BMP", "TIFF", "PPM", "JPEG2000", "TGA"])
def test_half_a_file_fails(format):
    data = encoded(picture(0, 200, 300), format)
    assert difference(ImageDecoder()(data), planes(picture(0, 200, 300))) < 12
    with pytest.raises(ItemError, match="damaged"):
        ImageDecoder(16)(data[: len(data) // 2])


@pytest.mark.parametrize("format", ["JPEG", "PNG"])
def test_half_a_file_fails_even_where_pillow_was_told_to_accept_it(format, monkeypatch):
    monkeypatch.setattr("PIL.ImageFile.LOAD_TRUNCATED_IMAGES", True)
    data = encoded(picture(0, 200, 300), format)
    with pytest.raises(ItemError, match="truncated"):
        ImageDecoder(16)(data[: len(data) // 2])


def test_a_png_with_a_wrong_checksum_fails():
    data = bytearray(encoded(picture(), "PNG"))
    data[-14] ^= 1
    with pytest.raises(ItemError, match="checksum"):
        ImageDecoder()(data)


def test_what_is_no_image_fails_with_its_reason(tmp_path):
    (tmp_path / "empty").touch()
    (tmp_path / "text").write_text("<html>not found</html>")
    os.mkfifo(tmp_path / "pipe")
    reasons = {"empty": "is empty", "text": "not an image", "pipe": "not a file", "gone": "missing", "a\0": "be read"}
    for name, reason in reasons.items():
        with pytest.raises(ItemError, match=reason):
            ImageDecoder()(tmp_path / name)


def test_a_path_may_be_bytes(tmp_path):
    picture().save(tmp_path / "a.png")
    assert np.array_equal(ImageDecoder()(os.fsencode(tmp_path / "a.png")), planes(picture()))


@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
@pytest.mark.parametrize("side", [11_000, 60_000])
def test_an_image_past_the_pixel_limit_fails_from_its_header(side):
    with pytest.raises(ItemError, match="limit of 100,000,000 pixels"):
        ImageDecoder(8)(b"P5 %d %d 255 " % (side, side))


@pytest.mark.parametrize(
    "options", [{"size": "0x4"}, {"size": "big"}, {"size": (1, 2, 3)}, {"channels": 5}, {"resize": "fit"}]
)
def test_bad_options_are_refused(options):
    with pytest.raises(Refused, match=next(iter(options))):
        ImageDecoder(**options)


def test_images_are_converted_on_reading():
    images = np.full((2, 3, 1, 1), 51, np.uint8)
    assert images_as_float(images).dtype == np.float32 and (images_as_float(images) == np.float32(0.2)).all()
    expected = [(0.2 - 0.485) / 0.229, (0.2 - 0.456) / 0.224, (0.2 - 0.406) / 0.225]
    assert images_as_float(images, "imagenet1k")[1].ravel() == pytest.approx(expected, abs=1e-6)
