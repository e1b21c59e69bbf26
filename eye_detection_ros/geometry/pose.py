"""Conversion of head pose and gaze from the face's line of sight to the optical frame.

A face that points at the lens has the same appearance anywhere in the image, so its angles are relative to
the line from the face to the camera. The eyes' rays define that line; without them it is the optical axis.
"""

from math import atan2, cos, hypot, isnan, sin, sqrt
from typing import NamedTuple

from eye_detection_ros.results import Face, Gaze, Vector


class Quaternion(NamedTuple):
    """A rotation, with the components in ROS order."""

    x: float
    y: float
    z: float
    w: float


_Rotation = tuple[float, float, float, float]
# REP 155's face frame (x out of the face, z up) of a person who faces the lens.
_FACE_TO_LENS = (0.5, 0.5, -0.5, 0.5)
# REP 155's gaze frame (z along the gaze, y down) of a person who looks into the lens.
_GAZE_TO_LENS = (0.0, 1.0, 0.0, 0.0)


def angles_to_direction(yaw_rad: float, pitch_rad: float) -> Vector:
    """Return the unit vector for angles with the signs of `Gaze`, for a face on the optical axis."""
    horizontal = cos(pitch_rad)
    return Vector(-sin(yaw_rad) * horizontal, -sin(pitch_rad), -cos(yaw_rad) * horizontal)


def direction_to_angles(direction: Vector) -> Gaze:
    """Invert `angles_to_direction`. `direction` may have any length."""
    x, y, z = direction
    return Gaze(atan2(-x, -z), atan2(-y, hypot(x, z)))


def compute_gaze_direction(face: Face) -> Vector:
    """Return the unit gaze vector in the optical frame."""
    return _rotate_to_optical_frame(face, angles_to_direction(*face.gaze))


def compute_head_direction(face: Face) -> Vector:
    """Return the head's unit forward vector in the optical frame."""
    yaw, pitch, roll = face.head_pose
    x, y, z = angles_to_direction(yaw, pitch)
    return _rotate_to_optical_frame(
        face, Vector(x * cos(roll) - y * sin(roll), x * sin(roll) + y * cos(roll), z)
    )


def compute_head_orientation(face: Face) -> Quaternion:
    """Return the orientation of the face frame: x out of the face, y to its left, z up."""
    return _compute_orientation(face, *face.head_pose, _FACE_TO_LENS)


def compute_gaze_orientation(face: Face) -> Quaternion:
    """Return the orientation of the gaze frame: z along the gaze, y down, with the head's roll."""
    roll = 0.0 if isnan(face.head_pose.roll_rad) else face.head_pose.roll_rad
    x, y, z = angles_to_direction(*face.gaze)
    unrolled = Vector(x * cos(roll) + y * sin(roll), y * cos(roll) - x * sin(roll), z)
    return _compute_orientation(face, *direction_to_angles(unrolled), roll, _GAZE_TO_LENS)


def _compute_line_of_sight_rotation(face: Face) -> _Rotation | None:
    """Return the shortest rotation from the optical axis to the mean of the eyes' rays, if they are known."""
    right, left = face.right_eye.ray, face.left_eye.ray
    z = right[2] + left[2]
    if isnan(z):
        return None
    x, y = right[0] + left[0], right[1] + left[1]
    w = hypot(x, y, z) + z
    length = sqrt(x * x + y * y + w * w)
    return -y / length, x / length, 0.0, w / length


def _rotate_to_optical_frame(face: Face, direction: Vector) -> Vector:
    rotation = _compute_line_of_sight_rotation(face)
    if rotation is None:
        return direction
    (a, b, _, w), (x, y, z) = rotation, direction
    cross_x, cross_y, cross_z = 2 * b * z, -2 * a * z, 2 * (a * y - b * x)
    return Vector(
        x + w * cross_x + b * cross_z,
        y + w * cross_y - a * cross_z,
        z + w * cross_z + a * cross_y - b * cross_x,
    )


def _compute_orientation(face: Face, yaw: float, pitch: float, roll: float, to_lens: _Rotation) -> Quaternion:
    # Roll about z, after yaw about y, after pitch about -x.
    cx, sx, cy, sy = cos(pitch / 2), -sin(pitch / 2), cos(yaw / 2), sin(yaw / 2)
    cz, sz = cos(roll / 2), sin(roll / 2)
    relative = (
        sx * cy * cz - cx * sy * sz,
        cx * sy * cz + sx * cy * sz,
        cx * cy * sz - sx * sy * cz,
        cx * cy * cz + sx * sy * sz,
    )
    rotation = _compute_line_of_sight_rotation(face)
    return Quaternion(
        *_multiply_quaternions(_multiply_quaternions(rotation, relative) if rotation else relative, to_lens)
    )


def _multiply_quaternions(outer: _Rotation, inner: _Rotation) -> _Rotation:
    (a, b, c, d), (x, y, z, w) = outer, inner
    return (
        d * x + a * w + b * z - c * y,
        d * y - a * z + b * w + c * x,
        d * z + a * y - b * x + c * w,
        d * w - a * x - b * y - c * z,
    )


def compute_head_position(face: Face) -> Vector:
    """Return the midpoint between the eyes, in meters."""
    right, left = face.right_eye.position_m, face.left_eye.position_m
    return Vector((right.x + left.x) / 2, (right.y + left.y) / 2, (right.z + left.z) / 2)
