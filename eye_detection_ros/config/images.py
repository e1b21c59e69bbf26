"""Parameters of image decoding."""

from dataclasses import dataclass

from eye_detection_ros.config.validation import ParameterGroup, declare_parameter


@dataclass(frozen=True, kw_only=True)
class ImageParameters(ParameterGroup):
    """Image decoding."""

    max_image_pixels: int = declare_parameter(
        64_000_000,
        "The largest accepted image, as width times height. A larger one is rejected before it is decoded.",
        limits=(1, 1_000_000_000),
    )
