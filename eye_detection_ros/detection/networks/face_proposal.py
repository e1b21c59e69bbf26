"""The face proposal network, which runs once on a mosaic of an image pyramid."""

from typing import NamedTuple

import cv2
import numpy as np

from eye_detection_ros.detection.networks.crop_geometry import (
    CONTRAST_FLOOR,
    FINDER_SMALLEST_PX,
    FINDER_STRIDE_PX,
    FINDER_WINDOW_PX,
)
from eye_detection_ros.detection.networks.model import LOG_GRAY, Model
from eye_detection_ros.imaging.frame import Frame, ImageRotation, Pixels
from eye_detection_ros.results import ComplexPoint

# A smaller level contains no whole face that the previous level does not cover.
_MIN_LEVEL_SIDE_PX = 10
# A predicted position may lie this far outside its own level of the mosaic.
_LEVEL_MARGIN_PX = 2
_NEIGHBORHOOD = np.ones((3, 3), np.uint8)


class Proposal(NamedTuple):
    """A candidate face, in frame pixels."""

    origin: ComplexPoint
    """The midpoint of the eyes."""
    axis: ComplexPoint
    """The direction of the eye line, with a length of one IOD."""
    logit: float


class Scan(NamedTuple):
    """One run of the proposal network."""

    min_iod_px: float
    rotation_deg: int
    """The clockwise rotation that is applied to the image first."""
    min_logit: float
    tile: tuple[slice, slice] | None = None
    """The rows and columns to search for IODs up to twice `min_iod_px`. None searches everywhere, for every
    larger IOD.
    """


class _Level(NamedTuple):
    left: int
    top: int
    pixels: Pixels


class FaceProposalNetwork:
    """Loads `finder.onnx` from `network_dir`."""

    def __init__(self, network_dir: str) -> None:
        self.model = Model(network_dir, "finder")

    def propose(self, frame: Frame, scan: Scan) -> list[Proposal]:
        """Return the local maxima above `scan.min_logit`, in descending logit. A face may have several."""
        offset = 0j
        if scan.tile:
            frame, offset = frame.read_region(*scan.tile), complex(scan.tile[1].start, scan.tile[0].start)
        scale = FINDER_SMALLEST_PX / scan.min_iod_px
        rotation = ImageRotation(scan.rotation_deg, frame.width, frame.height)
        gray = frame.downscale(max(round(frame.width * scale), 1), max(round(frame.height * scale), 1))
        levels = _build_pyramid(rotation.pixels(gray), single_level=scan.tile is not None)
        if not levels:
            return []
        outputs = self.model.run(_build_mosaic(levels)[None, None])[0]
        logits = outputs[0]
        rows, columns = np.nonzero((logits > scan.min_logit) & (logits >= cv2.dilate(logits, _NEIGHBORHOOD)))
        width, height = (
            (frame.height, frame.width) if scan.rotation_deg % 180 else (frame.width, frame.height)
        )
        proposals = []
        cells = zip(outputs[:, rows, columns].T.tolist(), columns.tolist(), rows.tolist(), strict=True)
        for (logit, offset_x, offset_y, axis_x, axis_y), column, row in sorted(cells, reverse=True):
            x, y = (column + offset_x) * FINDER_STRIDE_PX, (row + offset_y) * FINDER_STRIDE_PX
            level = _find_level(levels, x, y)
            step_x, step_y = width / level.pixels.shape[1], height / level.pixels.shape[0]
            origin = complex((x - level.left + 0.5) * step_x - 0.5, (y - level.top + 0.5) * step_y - 0.5)
            axis = complex(axis_x * step_x, axis_y * step_y) * FINDER_STRIDE_PX
            proposals.append(Proposal(rotation.to_original(origin) + offset, rotation.across * axis, logit))
        return proposals


def normalize_contrast(gray: Pixels) -> Pixels:
    """Return the log intensity of `gray` divided by its local contrast, for invariance to lighting."""
    window = (FINDER_WINDOW_PX, FINDER_WINDOW_PX)
    detail = cv2.LUT(gray, LOG_GRAY)
    detail = cv2.subtract(detail, cv2.blur(detail, window, borderType=cv2.BORDER_REPLICATE))
    contrast = cv2.blur(np.abs(detail), window, borderType=cv2.BORDER_REPLICATE)
    return cv2.divide(detail, contrast + np.float32(CONTRAST_FLOOR))


def _build_pyramid(gray: Pixels, *, single_level: bool) -> list[_Level]:
    """Return `gray` and its successive halvings, which are laid out along its longer edge."""
    levels: list[_Level] = []
    # A row of cells above the image detects a face that the top edge crops at the brow.
    left, top = 0, FINDER_STRIDE_PX
    is_wide = gray.shape[1] >= gray.shape[0]
    while min(gray.shape) >= _MIN_LEVEL_SIDE_PX:
        height, width = gray.shape
        levels.append(_Level(left, top, gray))
        if single_level:
            break
        if is_wide == (len(levels) == 1):
            top += _add_gap(height)
        else:
            left += _add_gap(width)
        gray = cv2.resize(gray, (width // 2, height // 2), interpolation=cv2.INTER_LINEAR)
    return levels


def _add_gap(length_px: int) -> int:
    """Return the smallest multiple of the stride that leaves 4 px or more after `length_px`."""
    return (length_px + FINDER_STRIDE_PX + 3) // FINDER_STRIDE_PX * FINDER_STRIDE_PX


def _build_mosaic(levels: list[_Level]) -> Pixels:
    """Return one input for all `levels`. The gaps cost less than a forward pass per level."""
    height = max(level.top + level.pixels.shape[0] for level in levels)
    width = max(level.left + level.pixels.shape[1] for level in levels)
    mosaic = np.zeros((height, width), np.float32)
    for left, top, pixels in levels:
        mosaic[top : top + pixels.shape[0], left : left + pixels.shape[1]] = normalize_contrast(pixels)
    return mosaic


def _find_level(levels: list[_Level], x: float, y: float) -> _Level:
    """Return the level that contains the mosaic position (`x`, `y`)."""
    for level in levels[:0:-1]:
        if x >= level.left - _LEVEL_MARGIN_PX and y >= level.top - _LEVEL_MARGIN_PX:
            return level
    return levels[0]
