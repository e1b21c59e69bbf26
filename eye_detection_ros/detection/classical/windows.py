"""Coordinate transforms between the image, the scaled face and its sliding windows."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from eye_detection_ros.imaging.frame import Frame, Pixels
from eye_detection_ros.results import Box, Point


class PatchTransform(NamedTuple):
    """Maps a patch's pixel (column, row) to the image point (x + column * step_x, y + row * step_y)."""

    x: float
    y: float
    step_x: float
    step_y: float

    @classmethod
    def from_box(cls, box: Box, width: int, height: int) -> "PatchTransform":
        """Return the transform that scales `box` to `width` x `height` pixels."""
        step_x, step_y = box.width / width, box.height / height
        return cls(box.x + step_x / 2, box.y + step_y / 2, step_x, step_y)

    def move_origin(self, column: float, row: float) -> "PatchTransform":
        """Return the transform whose pixel (0, 0) is this one's (`column`, `row`)."""
        return PatchTransform(*self.to_image(column, row), self.step_x, self.step_y)

    def mirror_columns(self, width: int) -> "PatchTransform":
        """Return the transform that reverses the first `width` columns."""
        return PatchTransform(*self.to_image(width - 1, 0), -self.step_x, self.step_y)

    def crop_frame(self, frame: Frame, width: int, height: int) -> Pixels:
        return frame.crop((self.step_x, 0, self.x, 0, self.step_y, self.y), width, height)

    def to_image(self, column: float, row: float) -> Point:
        return Point(self.x + column * self.step_x, self.y + row * self.step_y)

    def to_patch(self, point: tuple[float, float]) -> Point:
        """Return the column and row of an image point."""
        return Point((point[0] - self.x) / self.step_x, (point[1] - self.y) / self.step_y)


@dataclass(frozen=True)
class SearchZone:
    """The right eye's search zone; the left eye's is its mirror image.

    Every pair is (x, y) or (width, height), in pixels of the scaled face.
    """

    face_size: tuple[int, int]
    origin: tuple[int, int]
    size: tuple[int, int]
    window_size: tuple[int, int]
    eye_offset: tuple[float, float]
    """The expected eye position within a window. It must lie on the center column."""
    stride: int = 1

    @property
    def relative_window(self) -> Box:
        """A window relative to its expected eye position, in fractions of the face box."""
        (x, y), (face_width, face_height) = self.eye_offset, self.face_size
        width, height = self.window_size
        return Box(
            -(x + 0.5) / face_width, -(y + 0.5) / face_height, width / face_width, height / face_height
        )

    @cached_property
    def grid_size(self) -> tuple[int, int]:
        """The number of window positions along x and y."""
        column_count, row_count = (
            (size - window_side) // self.stride + 1
            for size, window_side in zip(self.size, self.window_size, strict=True)
        )
        return column_count, row_count

    def get_origin(self, *, left: bool) -> tuple[int, int]:
        column, row = self.origin
        return self.face_size[0] - column - self.size[0] if left else column, row

    def crop_frame(self, frame: Frame, face: Box, *, left: bool, mirrored: bool) -> Pixels:
        """Return the zone's pixels, flipped horizontally if `mirrored`."""
        transform = PatchTransform.from_box(face, *self.face_size).move_origin(*self.get_origin(left=left))
        if mirrored:
            transform = transform.mirror_columns(self.size[0])
        return transform.crop_frame(frame, *self.size)

    def get_eye_positions(self, *, left: bool, mirrored: bool) -> Pixels:
        """Return each window's expected eye (x, y), in row-major order and in fractions of the face box."""
        offsets = self._eye_offsets
        if mirrored:
            offsets = offsets * (-1, 1) + (self.size[0], 0)
        return np.asarray((offsets + self.get_origin(left=left)) / self.face_size)

    @cached_property
    def _eye_offsets(self) -> Pixels:
        return np.asarray(np.indices(self.grid_size).T.reshape(-1, 2) * self.stride + self.eye_offset + 0.5)
