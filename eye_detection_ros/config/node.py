"""Parameters of the node's subscriptions and lifecycle."""

from dataclasses import dataclass

from eye_detection_ros.config.validation import ParameterGroup, declare_parameter


@dataclass(frozen=True, kw_only=True)
class NodeParameters(ParameterGroup):
    """The node's subscriptions and lifecycle."""

    image_transport: str = declare_parameter(
        "raw",
        "Whether the node subscribes to `image` or to `image/compressed`.",
        choices=("raw", "compressed"),
        affects_results=False,
    )
    image_reliability: str = declare_parameter(
        "auto",
        "Reliability of the image subscription. `auto` matches the publishers.",
        choices=("auto", "reliable", "best_effort"),
        affects_results=False,
    )
    lossless: bool = declare_parameter(
        False,
        "Queue and process every frame, for replay. Otherwise only the newest frame is processed, and the "
        "others are counted as dropped.",
        affects_results=False,
    )
    autostart: bool = declare_parameter(
        True,
        "Configure and activate at start-up. Set it to false if a lifecycle manager does that.",
        affects_results=False,
    )
    no_image_warning_s: float = declare_parameter(
        3.0,
        "Time without an image after which the diagnostics report the probable cause.",
        limits=(1.0, 3600.0),
        affects_results=False,
    )
