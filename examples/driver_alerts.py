#!/usr/bin/env python3
"""A minimal driver interface: logs the text for `eyes/warning` each time that it changes."""

import contextlib

import rclpy
from rclpy.executors import ExternalShutdownException
from rclpy.node import Node

from eye_detection_ros.msg import DriverWarning

WATCHDOG_TIMEOUT_S = 2.0
TEXT_BY_CAUSE = {
    DriverWarning.CAUSE_NONE: "No alert.",
    DriverWarning.CAUSE_DROWSINESS: "Take a break.",
    DriverWarning.CAUSE_LONG_GLANCE: "Watch the road!",
    DriverWarning.CAUSE_REPEATED_GLANCES: "Watch the road!",
    DriverWarning.CAUSE_MICROSLEEP: "Wake up!",
    DriverWarning.CAUSE_SLEEP: "Wake up!",
    DriverWarning.CAUSE_UNRESPONSIVE: "Emergency: the driver is unresponsive.",
}
UNAVAILABLE_TEXT = "Driver monitoring is unavailable."


class DriverAlerts(Node):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__("driver_alerts")
        self._text = ""
        self.create_subscription(DriverWarning, "eyes/warning", self._on_warning, 10)
        # The detector publishes even without images, so a timeout means that it is not running.
        self._watchdog = self.create_timer(WATCHDOG_TIMEOUT_S, lambda: self._show_text(UNAVAILABLE_TEXT))

    def _on_warning(self, warning: DriverWarning) -> None:
        self._watchdog.reset()
        is_unavailable = warning.level == DriverWarning.LEVEL_UNAVAILABLE
        self._show_text(UNAVAILABLE_TEXT if is_unavailable else TEXT_BY_CAUSE[warning.cause])

    def _show_text(self, text: str) -> None:
        if text != self._text:
            self._text = text
            self.get_logger().info(text)


if __name__ == "__main__":
    rclpy.init()
    with contextlib.suppress(KeyboardInterrupt, ExternalShutdownException):
        rclpy.spin(DriverAlerts())
