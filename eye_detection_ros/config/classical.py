"""Parameters of the two published methods and of the Viola-Jones face detector."""

from dataclasses import dataclass

from eye_detection_ros.config.validation import ParameterGroup, declare_parameter


@dataclass(frozen=True, kw_only=True)
class ClassicalParameters(ParameterGroup):
    """The methods `edge_pca` and `vf_svm`, and the face detector `haar`."""

    paper_recipe: str = declare_parameter(
        "improved",
        "The variant of edge_pca and vf_svm: with this package's improvements, or as published.",
        choices=("improved", "literal"),
    )
    edge_pca_model: str = declare_parameter(
        "", "A model file from `eye-detect train --method edge_pca`. Empty selects the shipped model."
    )
    vf_svm_model: str = declare_parameter(
        "", "A model file from `eye-detect train --method vf_svm`. Empty selects the shipped model."
    )
    haar_cascade: str = declare_parameter(
        "", "A cascade file for the haar face detector. Empty selects OpenCV's frontal face cascade."
    )
    haar_min_face_share: float = declare_parameter(
        0.12,
        "Minimum face size for the haar face detector, as a fraction of the image's shorter side. "
        "Halving it makes the search about four times as slow.",
        limits=(0.01, 1.0),
    )
