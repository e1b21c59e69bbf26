"""Finds faces and eyes in camera images, with or without ROS."""

import pkgutil
from typing import TYPE_CHECKING

from eye_detection_ros.config import Config
from eye_detection_ros.errors import ConfigError, EyeDetectionError, ImageError, ModelError
from eye_detection_ros.results import Box, Eye, EyeState, Face, Gaze, HeadPose, Lids, Point

if TYPE_CHECKING:
    from eye_detection_ros.detector import EyeDetector
else:

    def __getattr__(name: str) -> object:
        # A subscriber that only imports `eye_detection_ros.msg` should not have to load OpenCV.
        if name != "EyeDetector":
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        from eye_detection_ros.detector import EyeDetector

        return EyeDetector


# In a checkout, the generated `msg` lies in the build's copy of this package.
__path__ = pkgutil.extend_path(__path__, __name__)
__version__ = "0.2.0"

__all__ = [
    "Box",
    "Config",
    "ConfigError",
    "Eye",
    "EyeDetectionError",
    "EyeDetector",
    "EyeState",
    "Face",
    "Gaze",
    "HeadPose",
    "ImageError",
    "Lids",
    "ModelError",
    "Point",
]
