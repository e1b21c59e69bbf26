"""Converts a camera's messages to frames."""

import re
from typing import Any

from eye_detection_ros.config.images import ImageParameters
from eye_detection_ros.errors import ImageError
from eye_detection_ros.imaging.bit_depth import BitDepthEstimator
from eye_detection_ros.imaging.compressed import decode_compressed
from eye_detection_ros.imaging.frame import Frame
from eye_detection_ros.imaging.jpeg import RowEstimator
from eye_detection_ros.imaging.raw import decode_raw

_UNSUPPORTED_FORMATS = re.compile(r"[hx]\.?26[456]|hevc|av1|vp[89]|theora|compresseddepth|zstd")


class ImageDecoder:
    """Decodes one stream, and keeps estimates such as its bit depth. `config` may be replaced."""

    def __init__(self, config: ImageParameters | None = None) -> None:
        self.config = config or ImageParameters()
        self._bit_depth = BitDepthEstimator()
        self._row_estimator = RowEstimator()

    def decode(self, message: Any, *, colour: bool = False) -> Frame:
        """Return the frame in an `Image` or a `CompressedImage`. It may share the message's memory.

        Args:
            message: A message from rclpy or rosbags.
            colour: Whether `Frame.bgr` shows color. It changes no result, and costs nothing until that call.

        Raises:
            ImageError: If the image is corrupt, too large or in an unsupported format.
        """
        max_pixels = self.config.max_image_pixels
        if hasattr(message, "encoding"):
            return decode_raw(message, max_pixels=max_pixels, bit_depth=self._bit_depth, color=colour)
        # `format` may be empty or wrong, so the signature in the data selects the codec.
        stated_format = message.format.lower()
        try:
            return decode_compressed(
                message.data,
                max_pixels=max_pixels,
                color=colour,
                bayer_encoding=_get_compressed_encoding(stated_format),
                bit_depth=self._bit_depth,
                row_estimator=self._row_estimator,
            )
        except ImageError as error:
            if _UNSUPPORTED_FORMATS.search(stated_format):
                raise ImageError(
                    f"the CompressedImage format {message.format[:60]!r} is not supported: publish "
                    "raw images, JPEG or PNG, or video as foxglove_msgs/CompressedVideo"
                ) from error
            raise


def _get_compressed_encoding(stated_format: str) -> str:
    """Return the encoding of the compressed pixels, from `SOURCE; CODEC compressed [TARGET]`.

    A target such as `mono8` after a Bayer source means that the publisher has already demosaiced the image.
    """
    return stated_format.partition("compressed")[2].strip() or stated_format.partition(";")[0].strip()
