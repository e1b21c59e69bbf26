"""The table of encodings against the real cv_bridge, which has no wheel: see scripts/test."""

from types import SimpleNamespace

import cv2
import numpy as np
import pytest

from eye_detection_ros import ImageError
from eye_detection_ros.imaging.decoder import ImageDecoder

cv_bridge = pytest.importorskip(
    "cv_bridge", reason="needs cv_bridge, from a ROS install or python3-cv-bridge"
)


@pytest.fixture
def color_image():
    """Noise, on which any misplaced pixel or channel shows."""
    return np.random.default_rng(0).integers(0, 256, (48, 64, 3), np.uint8)


def passed_through(pixels, *, padding=0, big_endian=False):
    message = cv_bridge.CvBridge().cv2_to_imgmsg(pixels)
    rows = (pixels.byteswap() if big_endian else pixels).reshape(len(pixels), -1).view(np.uint8)
    message.data = np.pad(rows, ((0, 0), (0, padding))).tobytes()
    message.step += padding
    message.is_bigendian = big_endian
    return message


@pytest.mark.parametrize(
    "encoding",
    [
        "yuv422",
        *(f"{name}{bits}" for name in ("mono", "rgb", "bgr", "rgba", "bgra") for bits in (8, 16)),
        *(f"bayer_{name}{bits}" for name in ("rggb", "bggr", "gbrg", "grbg") for bits in (8, 16)),
    ],
)
@pytest.mark.parametrize("big_endian", [False, True])
def test_the_table_agrees_with_cv_bridge(raw_image, color_image, encoding, big_endian):
    message = raw_image(color_image, encoding, big_endian=big_endian)
    frame = ImageDecoder().decode(message, colour=True)
    bridge = cv_bridge.CvBridge()

    assert cv2.absdiff(frame.gray(), bridge.imgmsg_to_cv2(message, "mono8")).max() <= 1
    assert cv2.absdiff(frame.bgr(), bridge.imgmsg_to_cv2(message, "bgr8")).max() <= 1


@pytest.mark.parametrize(
    ("dtype", "white"), [("float32", 1), ("float32", 255), ("float64", 1), ("int16", 4095), ("int32", 65535)]
)
@pytest.mark.parametrize("options", [{}, {"padding": 6}, {"big_endian": True}])
def test_cv_bridge_takes_the_remaining_encodings(color_image, dtype, white, options):
    gray = cv2.cvtColor(color_image, cv2.COLOR_BGR2GRAY)
    for pixels in (gray, color_image):
        message = passed_through((pixels * (white / 255)).astype(dtype), **options)
        assert cv2.absdiff(ImageDecoder().decode(message).gray(), gray).max() <= 1


def test_unknown_and_negative_values_are_black():
    pixels = np.full((8, 8), 0.4, np.float32)
    pixels[0, :4] = np.nan, np.inf, -np.inf, -1

    assert list(ImageDecoder().decode(passed_through(pixels)).gray()[0, :5]) == [0, 0, 0, 0, 102]


@pytest.mark.parametrize(
    ("encoding", "expected_message"), [("8UC2", "2 channels"), ("rgb9", "unknown encoding 'rgb9'")]
)
def test_what_is_no_image_is_rejected(encoding, expected_message):
    message = SimpleNamespace(width=2, height=2, step=4, encoding=encoding, is_bigendian=0, data=bytes(8))

    with pytest.raises(ImageError, match=expected_message):
        ImageDecoder().decode(message)
