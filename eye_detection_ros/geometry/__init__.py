"""Conversion of pixels, angles and depth to the camera's optical frame: x right, y down, z forward."""

from eye_detection_ros.geometry.camera import Camera, CameraInfoCache
from eye_detection_ros.geometry.depth import DepthBuffer, DepthImage
from eye_detection_ros.geometry.localization import add_3d_positions, locate_faces
from eye_detection_ros.geometry.pose import (
    Quaternion,
    compute_gaze_direction,
    compute_gaze_orientation,
    compute_head_direction,
    compute_head_orientation,
    compute_head_position,
)

__all__ = [
    "Camera",
    "CameraInfoCache",
    "DepthBuffer",
    "DepthImage",
    "Quaternion",
    "add_3d_positions",
    "compute_gaze_direction",
    "compute_gaze_orientation",
    "compute_head_direction",
    "compute_head_orientation",
    "compute_head_position",
    "locate_faces",
]
