"""Parameters for 3D positions, eye contact and the robot outputs."""

import re
from dataclasses import dataclass

from eye_detection_ros.config.validation import ParameterGroup, declare_parameter
from eye_detection_ros.errors import ConfigError


@dataclass(frozen=True, kw_only=True)
class RobotParameters(ParameterGroup):
    """3D positions, eye contact and the robot outputs."""

    image_rectified: bool = declare_parameter(
        False, "Whether the images are rectified, so that camera_info's P applies instead of K and D."
    )
    eye_distance_m: float = declare_parameter(
        0.063,
        "Assumed interpupillary distance. It scales the 3D positions that no depth image measures.",
        limits=(0.02, 0.2),
    )
    eye_contact_angle_deg: float = declare_parameter(
        10.0,
        "Eye contact starts when the gaze is within this angle of the line to the camera.",
        limits=(1.0, 45.0),
    )
    publish_tf: bool = declare_parameter(
        True, "Whether to publish a TF frame for each face and gaze. Needs a calibrated camera."
    )
    ros4hri: bool = declare_parameter(
        False, "Whether to publish the REP 155 topics under /humans. Needs hri_msgs.", affects_results=False
    )
    face_name_prefix: str = declare_parameter(
        "",
        "Prefix of the face names in TF and REP 155; it must differ between cameras. "
        "If empty, the node generates one.",
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        # The prefix becomes part of topic names.
        if not re.fullmatch(r"([A-Za-z](_?[A-Za-z0-9]){0,31})?", self.face_name_prefix):
            raise ConfigError(
                "face_name_prefix must be a letter followed by up to 31 letters or digits, optionally "
                f"separated by single underscores, got {self.face_name_prefix!r}"
            )
