"""3D eye positions, from the interpupillary distance and from an aligned depth image.

The angle between the pupils gives both positions up to a scale factor, which is the person's true
interpupillary distance over `eye_distance_m`. A depth image measures that factor.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from eye_detection_ros.config.robot import RobotParameters
from eye_detection_ros.geometry.camera import Camera
from eye_detection_ros.geometry.depth import DepthImage
from eye_detection_ros.results import Eye, Face, Vector, is_known

# At a larger yaw, one degree of yaw error is more than 6% of the distance.
_MAX_YAW_RAD = math.radians(75)

# Possible scale factors: 35 to 91 mm at the default eye_distance_m, which includes infants and pixel error.
_MIN_SCALE = 0.55
_MAX_SCALE = 1.45
# The limits widen by the foreshortening that this error in the head's yaw causes.
_YAW_ERROR_RAD = math.radians(15)
# With fewer valid samples, depth neither measures nor rejects a face.
_MIN_VALID_FRACTION = 0.15
# Samples farther from the median belong to an occluder, the background or a depth edge. The tolerance grows
# with distance, as sensor noise does.
_INLIER_TOLERANCE_M = 0.03
_INLIER_TOLERANCE_PER_M = 0.02
# The pupils lie about this far behind the brow, nose bridge and cheeks, which the sensor measures.
_PUPIL_RECESS_M = 0.005
# A face is rejected only if less than this fraction of its surroundings is at a possible depth.
_MAX_POSSIBLE_FRACTION = 0.03


def _build_grid(half_width: float, half_height: float) -> NDArray[np.complex128]:
    """Return sample points as x + iy, in inter-ocular distances from the midpoint between the eyes."""
    x, y = np.meshgrid(np.linspace(-half_width, half_width, 20), np.linspace(-half_height, half_height, 16))
    return np.asarray((x + 1j * y).ravel(), np.complex128)


# Brow, eyes and upper cheeks. It is symmetric about the eye line, so that head pitch adds no bias, and much
# larger than the lenses of glasses, which return holes and reflections.
_FACE_GRID = _build_grid(0.7, 0.7)
# Contains a real face even if it has moved between the depth image and the camera image.
_SURROUNDINGS_GRID = _build_grid(3.0, 2.0)


def locate_faces(
    faces: Sequence[Face],
    camera: Camera | None,
    depth: DepthImage | NDArray[Any] | None,
    config: RobotParameters,
) -> tuple[list[Face], bool]:
    """Add rays and 3D positions to `faces`, and remove those whose measured size is impossible.

    Args:
        faces: The faces of one image.
        camera: A calibration that has passed `check_calibration` for the image. With None, nothing is added.
        depth: The aligned depth image. A face that it does not measure keeps the `eye_distance_m` estimate.
        config: Provides `eye_distance_m` and `image_rectified`.

    Returns:
        The remaining faces, and whether `depth` measured or rejected at least one face.

    Raises:
        ImageError: If `depth` is an array that `DepthImage.from_array` rejects.
    """
    if depth is not None and not isinstance(depth, DepthImage):
        depth = DepthImage.from_array(depth)
    if camera is None:
        return list(faces), False
    rectified = config.image_rectified
    estimates = [
        add_3d_positions(
            face,
            camera.ray(face.right_eye.center, rectified=rectified),
            camera.ray(face.left_eye.center, rectified=rectified),
            config.eye_distance_m,
        )
        for face in faces
    ]
    if depth is None or depth.check_alignment(camera.width, camera.height):
        return estimates, False

    located_faces = []
    depth_used = False
    for face in estimates:
        scale = _measure_scale(face, depth, camera.width)
        if scale is not None:
            located_faces.append(_scale_positions(face, scale))
            depth_used = True
        elif _has_impossible_size(face, depth, camera.width):
            depth_used = True
        else:
            located_faces.append(face)
    return located_faces, depth_used


def add_3d_positions(face: Face, right_ray: Vector, left_ray: Vector, eye_distance_m: float) -> Face:
    """Return `face` with each eye's ray, and its position assuming pupils `eye_distance_m` apart."""
    right_range_m = left_range_m = math.nan
    half_angle_sine = math.dist(right_ray, left_ray) / 2
    if 0 < half_angle_sine < 1:
        yaw, _, roll = (0.0, 0.0, 0.0) if math.isnan(face.head_pose.yaw_rad) else face.head_pose
        yaw = min(max(yaw, -_MAX_YAW_RAD), _MAX_YAW_RAD)
        # The eye line has cos(yaw) of its length across the line of sight, and sin(yaw) along it.
        mean_range_m = eye_distance_m * math.cos(yaw) / (2 * half_angle_sine)
        offset_m = eye_distance_m * math.sin(yaw) / (2 * math.sqrt(1 - half_angle_sine * half_angle_sine))
        is_mirrored = (left_ray.x - right_ray.x) * math.cos(roll) < (right_ray.y - left_ray.y) * math.sin(
            roll
        )
        if is_mirrored:
            offset_m = -offset_m
        if mean_range_m > abs(offset_m):
            right_range_m, left_range_m = mean_range_m + offset_m, mean_range_m - offset_m
    return _replace_eyes(
        face,
        _position_eye(face.right_eye, right_ray, right_range_m),
        _position_eye(face.left_eye, left_ray, left_range_m),
    )


# These two run in every frame, where `dataclasses.replace` would take three times as long.
def _position_eye(eye: Eye, ray: Vector, range_m: float) -> Eye:
    position_m = Vector(ray.x * range_m, ray.y * range_m, ray.z * range_m)
    return Eye(eye.center, eye.region, eye.state, eye.openness, eye.confidence, eye.lids, ray, position_m)


def _replace_eyes(face: Face, right: Eye, left: Eye) -> Face:
    points = face.nose_tip, face.right_mouth_corner, face.left_mouth_corner
    return Face(face.id, face.box, face.confidence, right, left, face.head_pose, face.gaze, *points)


def _scale_positions(face: Face, scale: float) -> Face:
    right, left = (
        _position_eye(eye, eye.ray, scale * math.hypot(*eye.position_m))
        for eye in (face.right_eye, face.left_eye)
    )
    return _replace_eyes(face, right, left)


def _measure_scale(face: Face, depth: DepthImage, image_width: int) -> float | None:
    """Return the measured depth over the estimated depth, or None if too few samples are possible."""
    right_z_m, left_z_m = face.right_eye.position_m.z, face.left_eye.position_m.z
    estimated_z_m = (right_z_m + left_z_m) / 2
    if not is_known(face.right_eye.position_m) or estimated_z_m <= 0:
        return None
    # Dividing by the slope of the eye line makes the samples of a rotated head agree with each other.
    expected_z_m = estimated_z_m + _FACE_GRID.real * (left_z_m - right_z_m)
    scales = _sample_grid(face, _FACE_GRID, depth, image_width) / expected_z_m
    possible_scales = np.sort(scales[_is_possible_scale(face, scales)])
    # A minority of possible samples is the background next to a print, not a face.
    min_count = max(_MIN_VALID_FRACTION * scales.size, np.count_nonzero(~np.isnan(scales)) / 2)
    if possible_scales.size < min_count:
        return None
    median = possible_scales[possible_scales.size // 2]
    tolerance = _INLIER_TOLERANCE_M / estimated_z_m + _INLIER_TOLERANCE_PER_M * median
    start, end = np.searchsorted(possible_scales, (median - tolerance, median + tolerance))
    return float(possible_scales[(start + end) // 2]) + _PUPIL_RECESS_M / estimated_z_m


def _has_impossible_size(face: Face, depth: DepthImage, image_width: int) -> bool:
    """Return whether the face has valid depth, and no surface around it is at a possible depth."""
    estimated_z_m = (face.right_eye.position_m.z + face.left_eye.position_m.z) / 2
    if math.isnan(estimated_z_m) or estimated_z_m <= 0:
        return False
    # Nearer than the sensor's minimum range, a real face is a hole with only the background around it.
    if np.isnan(_sample_grid(face, _FACE_GRID, depth, image_width)).mean() > 0.5:
        return False
    scales = _sample_grid(face, _SURROUNDINGS_GRID, depth, image_width) / estimated_z_m
    return bool(_is_possible_scale(face, scales).mean() < _MAX_POSSIBLE_FRACTION)


def _sample_grid(
    face: Face, grid: NDArray[np.complex128], depth: DepthImage, image_width: int
) -> NDArray[np.float64]:
    right, left = complex(*face.right_eye.center), complex(*face.left_eye.center)
    return depth.sample_points((right + left) / 2 + grid * (left - right), image_width)


def _is_possible_scale(face: Face, scales: NDArray[np.float64]) -> NDArray[np.bool_]:
    yaw = 0.0 if math.isnan(face.head_pose.yaw_rad) else min(abs(face.head_pose.yaw_rad), _MAX_YAW_RAD)
    min_scale = _MIN_SCALE * math.cos(yaw + _YAW_ERROR_RAD) / math.cos(yaw)
    max_scale = _MAX_SCALE * math.cos(max(yaw - _YAW_ERROR_RAD, 0.0)) / math.cos(yaw)
    return (scales >= min_scale) & (scales <= max_scale)
