"""Canny edges and pixel-to-edge vector maps (Asteriadis et al., section II-A)."""

import cv2
import numpy as np

from eye_detection_ros.detection.classical.choices import LiteralChoices
from eye_detection_ros.imaging.frame import Pixels

FACE_WIDTH = 90
FACE_HEIGHT = 150
STRONG_THRESHOLDS = (25, 50)
WEAK_THRESHOLDS = (3, 13)
IMPROVED_MAP_COUNT = 5
_SIGMA_PX = 1.0
# The improved maps use gray levels in local standard deviations, multiplied by this gain.
_CONTRAST_GAIN = 40
_CONTRAST_WINDOW_SIZE = (25, 25)
_IMPROVED_THRESHOLDS = (40, 80)
_TYPICAL_GRADIENT = 150
_PROXIMITY_DECAY_PX = 2.5


def detect_edges(gray: Pixels, thresholds: tuple[int, int], choices: LiteralChoices) -> Pixels:
    """Return Canny's edge map (255 on edges, else 0) for the (low, high) `thresholds`."""
    gradient_x, gradient_y = cv2.spatialGradient(
        cv2.GaussianBlur(gray, (0, 0), _SIGMA_PX), borderType=cv2.BORDER_REPLICATE
    )
    scale = choices.threshold_scale
    if choices.relative_thresholds:
        scale *= (
            float(cv2.magnitude(gradient_x.astype(np.float32), gradient_y.astype(np.float32)).max()) / 255
        )
    return cv2.Canny(gradient_x, gradient_y, thresholds[0] * scale, thresholds[1] * scale, L2gradient=True)


def find_nearest_edges(edges: Pixels) -> tuple[Pixels, Pixels]:
    """Return each pixel's approximate distance to its nearest edge pixel, and that pixel's flat index.

    If `edges` is empty, each pixel is its own nearest edge.
    """
    edge_indices = np.flatnonzero(edges)
    if not edge_indices.size:
        return np.zeros(edges.shape, np.float32), np.arange(edges.size).reshape(edges.shape)
    # OpenCV labels the edge pixels from 1, in row-major order.
    distances, labels = cv2.distanceTransformWithLabels(
        ~edges, cv2.DIST_L2, 5, labelType=cv2.DIST_LABEL_PIXEL
    )
    return distances, edge_indices.take(np.asarray(labels, np.int32) - 1)


def compute_vector_maps(edges: Pixels) -> Pixels:
    """Return the length in pixels and angle in radians of the vector from each pixel to its nearest edge."""
    nearest = np.array(np.divmod(find_nearest_edges(edges)[1], edges.shape[1]))
    y, x = (nearest - np.indices(edges.shape)).astype(np.float32)
    return np.stack([np.hypot(x, y), np.arctan2(y, x)])


def compute_improved_maps(gray: Pixels) -> Pixels:
    """Return five maps: edge proximity, and its products with cos a, sin a, cos 2a and sin 2a.

    The angle a is the nearest edge's gradient direction, which separates an iris from a specular reflection.
    Sines and cosines avoid the wrap-around that the paper concedes is unsuitable for PCA.
    """
    values = gray.astype(np.float32)
    values -= cv2.blur(values, _CONTRAST_WINDOW_SIZE)
    values *= _CONTRAST_GAIN / np.sqrt(cv2.blur(values * values, _CONTRAST_WINDOW_SIZE) + 2)
    smoothed = cv2.GaussianBlur(values, (7, 7), _SIGMA_PX)
    gradient_x, gradient_y = cv2.Sobel(smoothed, -1, 1, 0), cv2.Sobel(smoothed, -1, 0, 1)
    edges = cv2.Canny(
        gradient_x.astype(np.int16), gradient_y.astype(np.int16), *_IMPROVED_THRESHOLDS, L2gradient=True
    )
    distances, nearest = find_nearest_edges(edges)
    x, y = gradient_x.take(nearest), gradient_y.take(nearest)
    magnitude = np.sqrt(x * x + y * y) + 1e-3
    cosine, sine = x / magnitude, y / magnitude
    proximity = np.sqrt(magnitude / _TYPICAL_GRADIENT) * np.exp(distances / -_PROXIMITY_DECAY_PX)
    real, imaginary = proximity * cosine, proximity * sine
    return np.array([proximity, real, imaginary, real * cosine - imaginary * sine, 2 * real * sine])
