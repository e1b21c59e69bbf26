import struct
import zlib
from types import SimpleNamespace

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageOps

from eye_detection_ros import Config, ImageError
from eye_detection_ros.imaging.compressed import decode_compressed, read_header, read_image
from eye_detection_ros.imaging.decoder import ImageDecoder

FORMATS = [
    (".jpg", ()),
    (".jpg", (cv2.IMWRITE_JPEG_PROGRESSIVE, 1)),
    (".jpg", (cv2.IMWRITE_JPEG_RST_INTERVAL, 2)),
    (".png", ()),
    (".webp", ()),
    (".webp", (cv2.IMWRITE_WEBP_QUALITY, 95)),
    (".bmp", ()),
    (".ppm", ()),
    (".tiff", ()),
]


def compute_mean_difference(first, second):
    return cv2.absdiff(first, second).mean()


def insert_segment(jpeg, marker, content):
    return jpeg[:2] + marker + struct.pack(">H", len(content) + 2) + content + jpeg[2:]


def add_exif_rotation(jpeg):
    """Add EXIF orientation 6: rotate 90 degrees clockwise."""
    return insert_segment(
        jpeg, b"\xff\xe1", b"Exif\0\0MM\0*" + struct.pack(">IHHHIHHI", 8, 1, 0x112, 3, 1, 6, 0, 0)
    )


def build_png_chunk(name, content):
    return struct.pack(">I", len(content)) + name + content + struct.pack(">I", zlib.crc32(name + content))


@pytest.mark.parametrize(("suffix", "options"), FORMATS)
def test_every_format_shows_the_image(compressed_image, color_image, suffix, options):
    message = compressed_image(color_image[:239, :317], suffix, options=options)
    frame = ImageDecoder().decode(message, colour=True)

    assert read_header(message.data)[1:3] == (317, 239)
    assert (
        compute_mean_difference(frame.gray(), cv2.cvtColor(color_image[:239, :317], cv2.COLOR_BGR2GRAY)) < 2
    )
    assert compute_mean_difference(frame.bgr(), color_image[:239, :317]) < 3
    assert np.array_equal(frame.gray(), ImageDecoder().decode(message).gray())


@pytest.mark.parametrize("suffix", [".png", ".webp", ".tiff"])
def test_an_alpha_channel_is_ignored(compressed_image, color_image, suffix):
    pixels = cv2.cvtColor(color_image, cv2.COLOR_BGR2BGRA)
    pixels[0, 0, 3] = 200
    message = compressed_image(pixels, suffix, options=(cv2.IMWRITE_WEBP_QUALITY, 95) * (suffix == ".webp"))

    assert read_header(message.data)[1:3] == (320, 240)
    assert compute_mean_difference(ImageDecoder().decode(message, colour=True).bgr(), color_image) < 3


@pytest.mark.parametrize(
    "stated", ["", "jpg", "png", "bgr8; jpeg compressed bgr8", "rgb8; jpeg compressed bgr8"]
)
def test_the_bytes_decide_the_format(compressed_image, color_image, stated):
    frame = ImageDecoder().decode(compressed_image(color_image, ".jpg", stated), colour=True)

    assert compute_mean_difference(frame.bgr(), color_image) < 3


def test_a_png_may_hold_12_bits(compressed_image, color_image):
    gray = cv2.cvtColor(color_image, cv2.COLOR_BGR2GRAY)
    message = compressed_image(gray.astype(np.uint16) << 4, ".png", "mono16; png compressed ")

    assert cv2.absdiff(ImageDecoder().decode(message).gray(), gray).max() <= 1


def test_a_compressed_mosaic_is_demosaiced(raw_image, compressed_image, color_image):
    raw = raw_image(color_image, "bayer_grbg8")
    mosaic = np.frombuffer(raw.data, np.uint8).reshape(240, 320)
    message = compressed_image(mosaic, ".png", "bayer_grbg8; png compressed ")

    assert np.array_equal(ImageDecoder().decode(message).gray(), ImageDecoder().decode(raw).gray())


def test_a_bayer_source_that_was_demosaiced_is_not_demosaiced_again(compressed_image, color_image):
    gray = cv2.cvtColor(color_image, cv2.COLOR_BGR2GRAY)
    message = compressed_image(gray, ".png", "bayer_rggb8; png compressed mono8")

    assert np.array_equal(ImageDecoder().decode(message).gray(), gray)


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".webp", ".tiff"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_every_exif_orientation_is_applied_once_in_every_format(color_image, tmp_path, suffix, orientation):
    image = Image.fromarray(cv2.cvtColor(color_image, cv2.COLOR_BGR2GRAY))
    exif = image.getexif()
    exif[0x0112] = orientation
    path = tmp_path / f"image{suffix}"
    options = {"tiffinfo": dict(exif)} if suffix == ".tiff" else {"exif": exif.tobytes(), "quality": 95}
    image.save(path, **options)
    image.info["exif"] = exif.tobytes()
    expected = np.asarray(ImageOps.exif_transpose(image))

    assert compute_mean_difference(read_image(path).gray(), expected) < 2


def test_an_avif_file_is_read(color_image, tmp_path):
    if not cv2.haveImageWriter(".avif") or ".avif" not in Image.registered_extensions():
        pytest.skip("needs OpenCV and Pillow with AVIF")
    cv2.imwrite(str(tmp_path / "image.avif"), color_image)

    assert compute_mean_difference(read_image(tmp_path / "image.avif", color=True).bgr(), color_image) < 4


def test_a_webcams_padding_after_the_jpeg_is_ignored(compressed_image, color_image):
    assert decode_compressed(compressed_image(color_image, ".jpg").data + bytes(999)).width == 320


def test_exif_rotates_a_file_and_not_a_message(compressed_image, color_image, tmp_path):
    message = compressed_image(color_image, ".jpg")
    message.data = add_exif_rotation(message.data)
    path = tmp_path / "Straße 1.JPG"
    path.write_bytes(message.data)
    upright = cv2.rotate(color_image, cv2.ROTATE_90_CLOCKWISE)
    frame = read_image(path, color=True)

    assert compute_mean_difference(frame.bgr(), upright) < 3
    assert compute_mean_difference(frame.gray(), cv2.cvtColor(upright, cv2.COLOR_BGR2GRAY)) < 2
    assert compute_mean_difference(ImageDecoder().decode(message, colour=True).bgr(), color_image) < 3


def test_a_pgm_may_have_comments():
    assert decode_compressed(b"P5\r\n# 9 9\r\n3 # wide\n2\n255\n" + bytes(range(6))).gray().shape == (2, 3)


@pytest.mark.parametrize(("suffix", "options"), FORMATS)
def test_an_image_truncated_by_half_is_rejected(compressed_image, color_image, suffix, options):
    data = compressed_image(color_image, suffix, options=options).data

    with pytest.raises(ImageError, match="is corrupt"):
        decode_compressed(data[: len(data) // 2])


def test_a_thumbnail_neither_hides_truncation_nor_gives_the_size(compressed_image, color_image):
    thumbnail = compressed_image(color_image[:8, :8], ".jpg").data
    data = insert_segment(compressed_image(color_image, ".jpg").data, b"\xff\xe2", thumbnail)

    assert read_header(data)[:3] == ("JPEG", 320, 240)
    with pytest.raises(ImageError, match="JPEG is corrupt: it is truncated"):
        decode_compressed(data[:-1000])


@pytest.mark.parametrize(("suffix", "options"), FORMATS)
def test_the_size_limit_holds_for_every_format(compressed_image, color_image, suffix, options):
    with pytest.raises(ImageError, match="320x240 is over max_image_pixels"):
        ImageDecoder(Config(max_image_pixels=10_000)).decode(
            compressed_image(color_image, suffix, options=options)
        )


def test_a_small_png_that_decompresses_beyond_the_limit_is_rejected():
    side = 20_000
    header = build_png_chunk(b"IHDR", struct.pack(">IIBBBBB", side, side, 1, 0, 0, 0, 0))
    rows = build_png_chunk(b"IDAT", zlib.compress(bytes((side // 8 + 1) * side), 1))

    with pytest.raises(ImageError, match="20000x20000 is over max_image_pixels"):
        decode_compressed(b"\x89PNG\r\n\x1a\n" + header + rows + build_png_chunk(b"IEND", b""))


@pytest.mark.parametrize(
    ("stated", "data", "expected_message"),
    [
        ("jpeg", b"", "the data is empty"),
        ("jpeg", b"<html>", "starts with b'<html>'"),
        ("jpeg", b"\xff\xd8\xff\xda\0\2\xff\xd9", "JPEG is corrupt"),
        ("h264", b"\0\0\0\1gB", "'h264' is not supported"),
        ("16UC1; compressedDepth png", bytes(12) + b"\x89PNG", "compressedDepth png' is not supported"),
    ],
)
def test_other_data_is_rejected_by_name(stated, data, expected_message):
    with pytest.raises(ImageError, match=expected_message):
        ImageDecoder().decode(SimpleNamespace(format=stated, data=data))


@pytest.mark.parametrize(
    ("content", "expected_message"), [(None, "No such file"), (b"", "empty"), (b"text", "known format")]
)
def test_a_bad_file_is_named(tmp_path, content, expected_message):
    path = tmp_path / "face.png"
    if content is not None:
        path.write_bytes(content)

    with pytest.raises(ImageError, match=f"face.png: .*{expected_message}"):
        read_image(path)


@pytest.mark.parametrize(("suffix", "options"), FORMATS)
@given(
    changes=st.lists(st.tuples(st.integers(0, 700), st.integers(0, 255)), max_size=4),
    removed_byte_count=st.integers(0, 3),
)
def test_corrupt_bytes_give_an_image_within_the_limit_or_an_image_error(
    compressed_image, color_image, suffix, options, changes, removed_byte_count
):
    data = bytearray(compressed_image(color_image[:16, :16], suffix, options=options).data)
    for position, value in changes:
        data[position % len(data)] = value
    try:
        frame = decode_compressed(data[: len(data) - removed_byte_count], max_pixels=1000, color=True)
    except ImageError:
        return
    assert 0 < frame.gray().size <= 1000
    assert frame.bgr().shape == (frame.height, frame.width, 3)
