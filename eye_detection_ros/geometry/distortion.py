"""Inverses of the distortion models of `sensor_msgs/CameraInfo`."""

import math
from collections.abc import Callable, Sequence

import cv2
import numpy as np

from eye_detection_ros.results import UNKNOWN_VECTOR

Lens = Callable[[float, float], tuple[float, float, float]]
"""Maps a distorted point in the plane z = 1 to a vector along its ray, or to NaN if it has no ray."""

_POLYNOMIAL_COEFFICIENT_COUNT = 14
_EQUIDISTANT_COEFFICIENT_COUNT = 4
# OpenCV's default of 5 iterations is too few for the image corners of a wide-angle lens.
_POLYNOMIAL_CRITERIA = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 200, 1e-9)
# In normalized image coordinates: 0.01 px at a focal length of 1,000 px.
_MAX_REPROJECTION_ERROR = 1e-5
_MAX_NEWTON_ITERATIONS = 30
# Tested before the last Newton step, which squares the error.
_NEWTON_TOLERANCE = 1e-4
_IDENTITY_MATRIX = np.eye(3)
_ZERO_VECTOR = np.zeros(3)
# OpenCV 5 merged undistortPointsIter into undistortPoints.
_undistort_points = getattr(cv2, "undistortPointsIter", cv2.undistortPoints)


def _pad_coefficients(coefficients: Sequence[float], count: int) -> list[float]:
    if any(coefficients[count:]):
        raise ValueError(f"expected at most {count} distortion coefficients, got {len(coefficients)}")
    return [*coefficients, *[0.0] * count][:count]


def _create_polynomial_lens(coefficients: Sequence[float]) -> Lens | None:
    if not any(coefficients):
        return None
    distortion = np.array(_pad_coefficients(coefficients, _POLYNOMIAL_COEFFICIENT_COUNT))

    def undistort_point(x: float, y: float) -> tuple[float, float, float]:
        points = _undistort_points(
            np.array([[[x, y]]]), _IDENTITY_MATRIX, distortion, R=None, P=None, criteria=_POLYNOMIAL_CRITERIA
        )
        ray = (float(points[0, 0, 0]), float(points[0, 0, 1]), 1.0)
        # OpenCV does not report an iteration that has not converged.
        reprojected, _ = cv2.projectPoints(
            np.array([ray]), _ZERO_VECTOR, _ZERO_VECTOR, _IDENTITY_MATRIX, distortion
        )
        error = math.dist(reprojected.ravel().tolist(), (x, y))
        return ray if error <= _MAX_REPROJECTION_ERROR else UNKNOWN_VECTOR

    return undistort_point


def _create_equidistant_lens(coefficients: Sequence[float]) -> Lens:
    """Invert the model by Newton's method, since `cv2.fisheye` cannot return rays beyond 90 degrees."""
    k1, k2, k3, k4 = _pad_coefficients(coefficients, _EQUIDISTANT_COEFFICIENT_COUNT)

    def undistort_point(x: float, y: float) -> tuple[float, float, float]:
        radius = angle = math.hypot(x, y)
        last_valid_angle = 0.0
        for _ in range(_MAX_NEWTON_ITERATIONS):
            a2 = angle * angle
            slope = 1 + a2 * (3 * k1 + a2 * (5 * k2 + a2 * (7 * k3 + a2 * 9 * k4)))
            if not (slope > 0 and 0 <= angle < math.pi):
                # The polynomial is not monotonic here, so backtrack.
                angle = (angle + last_valid_angle) / 2
                continue
            residual = angle * (1 + a2 * (k1 + a2 * (k2 + a2 * (k3 + a2 * k4)))) - radius
            last_valid_angle, angle = angle, angle - residual / slope
            if abs(residual) < _NEWTON_TOLERANCE:
                scale = math.sin(angle) / radius if radius else 1.0
                return x * scale, y * scale, math.cos(angle)
        return UNKNOWN_VECTOR

    return undistort_point


LENS_FACTORIES: dict[str, Callable[[Sequence[float]], Lens | None]] = {
    "plumb_bob": _create_polynomial_lens,
    "rational_polynomial": _create_polynomial_lens,
    "equidistant": _create_equidistant_lens,
    "fisheye": _create_equidistant_lens,
}
"""Keyed by `CameraInfo.distortion_model`. Each raises `ValueError` if there are too many coefficients."""
