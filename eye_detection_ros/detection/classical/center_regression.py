"""Improved eye center localization: cascaded linear regression on gradient and intensity features.

Asteriadis et al. count edges along lines and then take the darkest point, in shrinking areas. This module
weights the same two cues by regression, in shrinking crops that rotate and scale with the eye line.
"""

import cv2
import numpy as np

from eye_detection_ros.imaging.frame import Frame, Pixels
from eye_detection_ros.results import ComplexPoint

# The crop side of each stage, in inter-ocular distances (IOD).
STAGE_CROP_SIDES_IOD = (1.6, 1.1, 0.8, 0.55, 0.45)
_CROP_SIDE_PX = 32
_CELLS_PER_SIDE = 7
_ORIENTATION_COUNT = 8
FEATURE_SHAPE = (_ORIENTATION_COUNT + 1, 2, _CELLS_PER_SIDE**2)
"""(map, eye, cell). There is one map for each gradient orientation and one of intensity."""
FEATURE_COUNT = int(np.prod(FEATURE_SHAPE))
# No training target is larger, so a larger prediction comes from a crop without an eye.
_MAX_SHIFT_IOD = 0.25

_LOG_INTENSITY = np.log(np.arange(256, dtype=np.float32) + 8)
_ANGLES_RAD = np.arange(_ORIENTATION_COUNT) * 2 * np.pi / _ORIENTATION_COUNT
# A gradient contributes to the orientations within 45 degrees, where its projection exceeds 0.7 of its norm.
_ORIENTATION_PROJECTION = np.array(
    [np.cos(_ANGLES_RAD), np.sin(_ANGLES_RAD), np.full(_ORIENTATION_COUNT, -0.7)], np.float32
).T
_CELL_COORDINATES = (np.arange(_CROP_SIDE_PX) + 0.5) * _CELLS_PER_SIDE / _CROP_SIDE_PX - 0.5
_BILINEAR_WEIGHTS = np.maximum(0, 1 - np.abs(_CELL_COORDINATES - np.arange(_CELLS_PER_SIDE)[:, None]))
_ROW_POOLING = (_BILINEAR_WEIGHTS / _BILINEAR_WEIGHTS.sum(axis=1, keepdims=True)).astype(np.float32)
_COLUMN_POOLING = np.ascontiguousarray(_ROW_POOLING.T)
_ZEROS = np.zeros((_ORIENTATION_COUNT, 2 * _CROP_SIDE_PX**2), np.float32)

EyePair = tuple[ComplexPoint, ComplexPoint]
"""The right and the left eye center."""


def refine_centers(frame: Frame, eyes: Pixels, weights: Pixels, biases: Pixels) -> Pixels:
    """Return both eye centers from the initial estimates `eyes`, as (x, y) rows in image pixels.

    `weights` and `biases` have one entry for each stage.
    """
    pair = complex(*eyes[0]), complex(*eyes[1])
    for crop_side_iod, weight, bias in zip(STAGE_CROP_SIDES_IOD, weights, biases, strict=True):
        pair = shift_pair(pair, (weight @ extract_features(frame, pair, crop_side_iod) + bias).tolist())
    return np.array([(eye.real, eye.imag) for eye in pair])


def shift_pair(pair: EyePair, shifts_iod: list[float]) -> EyePair:
    """Move both eyes by `shifts_iod`: (right x, right y, left x, left y), with x along the eye line."""
    right_x, right_y, left_x, left_y = (
        min(max(shift, -_MAX_SHIFT_IOD), _MAX_SHIFT_IOD) for shift in shifts_iod
    )
    right, left = pair
    eye_line = left - right
    return right + eye_line * complex(right_x, right_y), left + eye_line * complex(left_x, left_y)


def extract_features(frame: Frame, pair: EyePair, crop_side_iod: float) -> Pixels:
    """Return the flattened features of a square crop around each eye. The left crop is mirrored."""
    y_axis = (pair[1] - pair[0]) * 1j * crop_side_iod / _CROP_SIDE_PX
    crops = []
    for eye, x_axis in zip(pair, (y_axis * -1j, y_axis * 1j), strict=True):
        origin = eye - (x_axis + y_axis) * (_CROP_SIDE_PX - 1) / 2
        to_image = (x_axis.real, y_axis.real, origin.real, x_axis.imag, y_axis.imag, origin.imag)
        crops.append(frame.crop(to_image, _CROP_SIDE_PX, _CROP_SIDE_PX))
    gray = cv2.GaussianBlur(cv2.LUT(cv2.vconcat(crops), _LOG_INTENSITY), (3, 3), 0.7)
    x, y = cv2.Sobel(gray, -1, 1, 0, ksize=1), cv2.Sobel(gray, -1, 0, 1, ksize=1)
    y[_CROP_SIDE_PX - 1 : _CROP_SIDE_PX + 1] = 0  # The boundary between the two crops is not an edge.
    maps = np.empty((_ORIENTATION_COUNT + 1, gray.size), np.float32)
    gradients = np.array([x, y, np.sqrt(x * x + y * y)]).reshape(3, -1)
    np.maximum(_ORIENTATION_PROJECTION @ gradients, _ZEROS, out=maps[:-1])
    maps[-1] = gray.ravel()
    pooled_columns = maps.reshape(-1, _CROP_SIDE_PX) @ _COLUMN_POOLING
    cells = (_ROW_POOLING @ pooled_columns.reshape(-1, _CROP_SIDE_PX, _CELLS_PER_SIDE)).reshape(FEATURE_SHAPE)
    orientations, intensities = cells[:-1], cells[-1]
    bin_count = _ORIENTATION_COUNT * _CELLS_PER_SIDE**2
    orientations /= orientations.sum(axis=(0, 2), keepdims=True) / bin_count + 1e-5
    np.sqrt(orientations, out=orientations)
    intensities -= intensities.sum(axis=1, keepdims=True) / _CELLS_PER_SIDE**2
    intensities /= np.sqrt((intensities * intensities).sum(axis=1, keepdims=True)) / _CELLS_PER_SIDE + 1e-2
    return np.asarray(cells.ravel())
