import io
import subprocess
import sys

import numpy as np
import pytest
import tensorflow as tf
import tifffile
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image, ImageCms

from histoline.common.errors import InputError
from histoline.imaging.decode import decode_picture, read_picture
from histoline.imaging.overlay import overlay
from histoline.model.preprocessing import decode
from image_files import png, tiff
from support import encode, noise

RGB = noise()
GREY = RGB.convert("L")
SRGB = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
in_graph = tf.function(decode, input_signature=[tf.TensorSpec((), tf.string)], autograph=False)


def png_48_bit(image):
    rows = (np.asarray(image).astype(int) * 257).astype(">u2")
    return png(*image.size, 16, 2, b"".join(b"\0" + row.tobytes() for row in rows))


def with_clear_left_half():
    pixels, expected = np.array(RGB.convert("RGBA")), np.array(RGB)
    pixels[:, :24, 3], expected[:, :24] = 0, 255
    return encode(Image.fromarray(pixels)), expected


def palette_with_a_clear_colour():
    image = RGB.quantize(8)
    expected = np.where(np.asarray(image)[..., None] == 3, 255, image.convert("RGB"))
    return encode(image, transparency=3), expected


def rotated_by_exif():
    exif = Image.Exif()
    exif[0x0112] = 6
    return encode(RGB.rotate(90, expand=True), exif=exif), RGB


PNGS = {
    "plain": (encode(RGB), RGB),
    "ICC profile": (encode(RGB, icc_profile=SRGB), RGB),
    "grey": (encode(GREY), GREY.convert("RGB")),
    "grey with alpha": (encode(GREY.convert("LA")), GREY.convert("RGB")),
    "one bit": (encode(GREY.convert("1")), GREY.convert("1").convert("RGB")),
    "palette": (encode(RGB.quantize(16)), RGB.quantize(16).convert("RGB")),
    "palette with alpha": palette_with_a_clear_colour(),
    "alpha": with_clear_left_half(),
    "16 bits": (encode(Image.fromarray(np.asarray(GREY, np.uint16) * 257)), GREY.convert("RGB")),
    "48 bits": (png_48_bit(RGB), RGB),
}
OTHERS = {
    "EXIF rotation": rotated_by_exif(),
    "ICC profile, which is ignored": (encode(RGB, "TIFF", icc_profile=SRGB), RGB),
    "PNG without its last bytes": (encode(RGB)[:-2], RGB),
    "BMP": (encode(RGB, "BMP"), RGB),
    "WebP": (encode(RGB, "WEBP", lossless=True), RGB),
    "JPEG 2000": (encode(RGB, "JPEG2000"), RGB),
    "JPEG 2000 codestream": (encode(RGB, "JPEG2000", no_jp2=True), RGB),
    "LZW TIFF": (encode(RGB, "TIFF", compression="tiff_lzw"), RGB),
    "deflate TIFF": (encode(RGB, "TIFF", compression="tiff_adobe_deflate"), RGB),
    "CMYK TIFF": (encode(RGB.convert("CMYK"), "TIFF"), RGB),
    "thumbnail first": (
        encode(RGB.resize((8, 8)), "TIFF", save_all=True, append_images=[RGB]),
        RGB,
    ),
}


@pytest.mark.parametrize("kind", PNGS | OTHERS)
def test_any_way_of_saving_gives_the_network_the_same_pixels(kind):
    data, expected = (PNGS | OTHERS)[kind]
    picture = decode_picture(data)
    np.testing.assert_array_equal(picture.rgb, expected)
    np.testing.assert_array_equal(in_graph(picture.encoded()), expected)


@pytest.mark.parametrize("kind", PNGS)
def test_a_raw_client_may_send_any_png(kind):
    data, expected = PNGS[kind]
    np.testing.assert_array_equal(in_graph(data), expected)


@given(
    st.integers(0, 99),
    st.tuples(st.integers(1, 70), st.integers(1, 70)),
    st.sampled_from(["RGB", "L"]),
    st.integers(0, 2),
    st.booleans(),
)
def test_the_graph_decodes_jpeg_as_pillow_does(seed, size, mode, subsampling, progressive):
    image = noise(seed, size).convert(mode)
    data = encode(image, "JPEG", subsampling=subsampling, progressive=progressive)
    np.testing.assert_array_equal(in_graph(data), decode_picture(data).rgb)


@given(st.integers(0, 99))
def test_partial_transparency_agrees_between_the_graph_and_pillow(seed):
    image = noise(seed)
    image.putalpha(noise(seed + 1).getchannel(0))
    data = encode(image)
    np.testing.assert_array_equal(in_graph(data), decode_picture(data).rgb)


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"", "empty"),
        (b"<html>Not found</html>", "not a readable"),
        (encode(RGB)[:2000], "cut short"),
        (encode(RGB, "JPEG")[:1000], "cut short"),
        (encode(RGB, "TIFF")[:2000], "cut short"),
        (png(9000, 9000, 8, 2), "64 megapixels"),
        (png(90000, 90000, 8, 2), "64 megapixels"),
        (png(1_000_000, 1, 8, 2), "16,384 pixels a side"),
        (encode(GREY.resize((1, 20_000)), "TIFF"), "16,384 pixels a side"),
        (encode(RGB, "JPEG2000")[:2000], "cut short"),
        (encode(GREY.convert("F"), "TIFF"), "32-bit"),
        (encode(GREY, "TIFF", save_all=True, append_images=[GREY, GREY]), "stack of 3"),
    ],
    ids=range(12),
)
def test_a_bad_file_is_named_with_its_cause(tmp_path, data, cause):
    (tmp_path / "bad.png").write_bytes(data)
    with pytest.raises(InputError, match=rf"bad\.png: .*{cause}"):
        read_picture(tmp_path / "bad.png")


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (png(90000, 90000, 8, 2), "64 megapixels"),
        (png(1_000_000, 1, 8, 2), "16,384 pixels a side"),
        (encode(RGB.resize((1, 20_000)), "JPEG"), "16,384 pixels a side"),
        (encode(Image.fromarray(np.asarray(GREY, np.uint16) * 16)), "nearly black"),
        (b"", "not a PNG"),
        (encode(RGB, "TIFF"), "not a PNG"),
    ],
    ids=range(6),
)
def test_the_graph_refuses_from_the_header(data, cause):
    with pytest.raises(tf.errors.InvalidArgumentError, match=cause):
        in_graph(data)


def test_a_copy_in_another_format_has_the_same_digest():
    digests = [decode_picture(data).digest() for data in (encode(RGB), encode(RGB, "TIFF"))]
    assert digests[0] == digests[1] != decode_picture(encode(noise(1))).digest()


def test_an_overlay_is_red_where_the_map_is_hot_and_blue_elsewhere():
    heatmap = np.zeros((4, 6), np.float32)
    heatmap[0, 5] = 1
    painted = overlay(Image.new("RGB", (120, 80), "pink"), heatmap)
    assert painted.size == (120, 80)
    assert np.argmax(painted.getpixel((110, 10))) == 0
    assert np.argmax(painted.getpixel((10, 70))) == 2


@given(
    st.integers(0, 99),
    st.sampled_from([np.uint8, np.uint16]),
    st.sampled_from(["rgb", "rgba", "planes", "minisblack", "miniswhite"]),
    st.sampled_from([None, "lzw", "zlib"]),
    st.sampled_from([None, (16, 32)]),
    st.sampled_from("<>"),
)
@settings(max_examples=200)
def test_any_tiff_gives_its_pixels(seed, depth, kind, compression, tile, byteorder):
    rgb = np.asarray(noise(seed))
    samples = {
        "rgb": rgb,
        "rgba": np.dstack([rgb, np.full_like(rgb[..., 0], 255)]),
        "planes": np.moveaxis(rgb, 2, 0),
        "minisblack": rgb[..., 0],
        "miniswhite": 255 - rgb[..., 0],
    }[kind]
    data = tiff(
        samples.astype(depth) * (np.iinfo(depth).max // 255),
        photometric=kind if samples.ndim == 2 else "rgb",
        planarconfig="separate" if kind == "planes" else None,
        compression=compression,
        tile=tile,
        byteorder=byteorder,
    )
    expected = rgb[..., [0, 0, 0]] if samples.ndim == 2 else rgb
    np.testing.assert_array_equal(in_graph(decode_picture(data).encoded()), expected)


def test_a_jpeg_compressed_tiff():
    data = tiff(np.asarray(RGB.resize((160, 160))), compression="jpeg", tile=(64, 64))
    expected = tifffile.imread(io.BytesIO(data))
    assert np.abs(np.asarray(decode_picture(data).rgb, int) - expected).mean() < 1


@pytest.mark.parametrize("depth", [np.uint8, np.uint16])
def test_a_tiffs_own_orientation_is_applied(depth):
    turned = np.rot90(np.asarray(RGB)).astype(depth) * (np.iinfo(depth).max // 255)
    data = tiff(turned, extratags=[(274, "H", 1, 6, True)])
    np.testing.assert_array_equal(decode_picture(data).rgb, RGB)


@given(
    st.sampled_from(["PNG", "JPEG", "TIFF", "BMP", "WEBP", "JPEG2000"]),
    st.integers(0, 400),
    st.integers(0, 255),
)
def test_a_damaged_file_is_either_refused_or_readable_by_the_model(kind, position, value):
    data = bytearray(encode(RGB, kind))
    data[position] = value
    try:
        picture = decode_picture(bytes(data))
    except InputError:
        return
    assert in_graph(picture.encoded()).shape == (picture.rgb.height, picture.rgb.width, 3)


def test_oversized_files_are_refused_under_a_memory_cap(tmp_path):
    (tmp_path / "wide.png").write_bytes(png(9000, 9000, 8, 2, bytes(9000 * 27001)))
    with (tmp_path / "long.tif").open("wb") as sparse:
        sparse.truncate(2 * 10**9)
    probe = """
import pathlib, resource, sys
from histoline.imaging.decode import InputError, read_picture
in_use = int(pathlib.Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (in_use + 100 * 2**20,) * 2)
for path in sorted(pathlib.Path(sys.argv[1]).iterdir()):
    try:
        read_picture(path)
    except InputError as error:
        print(str(error).split("limit of ")[1])
"""
    (tmp_path / "slide.tif").write_bytes(
        tiff(np.zeros((9000, 9000), np.uint16), compression="zlib")
    )
    printed = subprocess.check_output([sys.executable, "-c", probe, tmp_path], text=True)
    assert printed.splitlines() == ["512 MB", "64 megapixels", "64 megapixels"]
