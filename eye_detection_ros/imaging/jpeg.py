"""JPEG frames of a stream, decoded only down to the last row that is read.

Entropy decoding takes most of a JPEG's time and runs from the top, so the rows below the tracked faces are
the only work that can be skipped. The pixels are identical to those of a full decode.
"""

import math
import struct
from collections import deque

import numpy as np

from eye_detection_ros.errors import ImageError
from eye_detection_ros.imaging.frame import Affine, ColorReader, Frame, Pixels, identity

_HISTORY_FRAME_COUNT = 32
# For head motion, as a fraction of the image height.
_ROW_MARGIN = 0.02


class RowEstimator:
    """Chooses how many rows of a stream's next frame to decode, from how far its recent frames were read."""

    def __init__(self) -> None:
        self._read_fractions: deque[float] = deque(maxlen=_HISTORY_FRAME_COUNT)

    def start_frame(self, height: int) -> int:
        """Return the row count that would have cost the least over the recent frames.

        A frame that is read below the decoded rows costs a full decode in addition.
        """
        row_fraction = min_cost = 1.0
        for deeper_count, fraction in enumerate(sorted(self._read_fractions, reverse=True)):
            cost = fraction + _ROW_MARGIN + deeper_count / len(self._read_fractions)
            if cost < min_cost:
                row_fraction, min_cost = fraction + _ROW_MARGIN, cost
        self._read_fractions.append(0.0)
        return math.ceil(row_fraction * height)

    def record_read(self, row_fraction: float) -> None:
        if row_fraction > self._read_fractions[-1]:
            self._read_fractions[-1] = row_fraction


class JpegFrame(Frame):
    """The luma of a baseline JPEG. Reading below the decoded rows decodes the whole image.

    Args:
        data: The JPEG file.
        scan_offset: The offset in `data` at which the headers end.

    Raises:
        ImageError: If the pixels cannot be decoded.
    """

    __slots__ = ("_data", "_estimator", "_height_offset")

    def __init__(
        self,
        data: bytes,
        size: tuple[int, int],
        scan_offset: int,
        estimator: RowEstimator,
        read_color: ColorReader | None,
    ) -> None:
        self.width, self.height = size
        self.to_gray, self.to_bgr, self.read_color = identity, None, read_color
        self._data, self._estimator = data, estimator
        # The start-of-frame segment holds the bit depth, height and width. A thumbnail's comes before it.
        self._height_offset = data.rfind(struct.pack(">BHH", 8, self.height, self.width), 0, scan_offset) + 1
        self._decode_rows(estimator.start_frame(self.height))

    @property
    def pixels(self) -> Pixels:
        return self.read_top_rows(self.height)

    def read_top_rows(self, row_count: int) -> Pixels:
        self._estimator.record_read(row_count / self.height)
        if len(self._pixels) < min(row_count, self.height):
            self._decode_rows(self.height)
        return self._pixels

    def _get_warp_source(self, to_image: Affine, width: int, height: int) -> Pixels:
        _, _, _, per_x, per_y, top = to_image
        bottom = top + max(per_x * width, 0.0) + max(per_y * height, 0.0)
        return self.read_top_rows(int(bottom) + 3)

    def _decode_rows(self, row_count: int) -> None:
        # OpenCV cannot do this: libjpeg would print a warning about the unread data for every frame.
        from PIL import Image

        offset = self._height_offset
        data = b"".join((self._data[:offset], struct.pack(">H", row_count), self._data[offset + 2 :]))
        pixels = np.empty((row_count, self.width), np.uint8)
        image = Image.frombuffer("L", (self.width, row_count), pixels, "raw", "L", 0, 1)
        try:
            image.frombytes(data, "jpeg", "L", "")
        except ValueError as error:
            raise ImageError(f"the JPEG is corrupt: {error}") from error
        self._pixels = pixels
