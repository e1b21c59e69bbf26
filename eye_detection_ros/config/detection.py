"""Parameters of the detector."""

from dataclasses import dataclass

from eye_detection_ros.config.validation import ParameterGroup, declare_parameter


@dataclass(frozen=True, kw_only=True)
class DetectionParameters(ParameterGroup):
    """Detection and tracking of faces and eyes."""

    method: str = declare_parameter(
        "network", "The method that locates the eyes in a face.", choices=("network", "edge_pca", "vf_svm")
    )
    face_finder: str = declare_parameter(
        "network",
        "The face detector: the package's own networks, or Viola-Jones.",
        choices=("network", "haar"),
    )
    max_faces: int = declare_parameter(
        8, "Maximum number of faces per frame. The largest are kept.", limits=(1, 256)
    )
    min_face_confidence: float = declare_parameter(
        0.99,
        "Minimum confidence for reporting a face or starting a track.",
        limits=(0.5, 1.0),
    )
    min_eye_distance_share: float = declare_parameter(
        0.011,
        "The smallest face that is searched for: the distance between its eyes, as a fraction of the image's "
        "longer side. The default is 21 px at 1080p. Halving it makes a search four times as slow.",
        limits=(0.003, 0.3),
    )
    min_eye_distance_px: float = declare_parameter(
        15.0,
        "The same limit in pixels. The larger of the two applies. A stream finds "
        " faces below 4/3 of this less reliably.",
        limits=(8.0, 2000.0),
    )
    idle_search_interval_s: float = declare_parameter(
        0.19,
        "The time between searches for near faces while none is tracked. Distant faces are searched for in "
        "every seventh interval.",
        limits=(0.0, 60.0),
    )
    search_interval_s: float = declare_parameter(
        0.75,
        "The time between searches for more near faces while one is tracked. Distant faces are searched for "
        "in every second interval.",
        limits=(0.0, 60.0),
    )
    align_interval_s: float = declare_parameter(
        0.35,
        "Maximum interval between head pose estimates. A moving head is estimated sooner, and the eyes are "
        "estimated in every frame.",
        limits=(0.0, 2.0),
    )
    track_memory_s: float = declare_parameter(
        2.0,
        "How long a lost track keeps its id for a face that returns near its position.",
        limits=(0.0, 60.0),
    )
    max_bow_deg: float = declare_parameter(
        35.0,
        "Downward head pitch, relative to the camera, beyond which closed eyes are reported as hidden: seen "
        "from above, the eyelids cover open eyes too.",
        limits=(0.0, 90.0),
    )
    network_dir: str = declare_parameter(
        "", "A directory of networks from `eye-detect train`. Empty for the shipped ones."
    )
    opencv_threads: int = declare_parameter(
        1,
        "OpenCV's thread count, which applies to the whole process. More threads cost CPU time and gain "
        "little on networks this small. 0 leaves it unchanged.",
        limits=(0, 64),
        affects_results=False,
    )
    rotation_deg: int = declare_parameter(
        0, "The clockwise rotation that makes the camera's image upright.", choices=(0, 90, 180, 270)
    )
    mirrored: bool = declare_parameter(False, "Whether the camera's image is mirrored.")
