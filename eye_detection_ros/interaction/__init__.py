"""Human-robot interaction: eye contact for every face, and the person that a robot should look at."""

from eye_detection_ros.interaction.monitor import InteractionMonitor
from eye_detection_ros.interaction.target import Target

__all__ = ["InteractionMonitor", "Target"]
