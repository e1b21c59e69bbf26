#!/usr/bin/env python3
"""Logs the pan and tilt angles from the camera to the target person, and each eye contact."""

import contextlib
import math

import rclpy
from geometry_msgs.msg import PointStamped
from rclpy.executors import ExternalShutdownException
from rclpy.node import Node

from eye_detection_ros.msg import EyeEvent


class LookAtPerson(Node):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__("look_at_person")
        self.create_subscription(PointStamped, "eyes/target", self._on_target, 1)
        self.create_subscription(EyeEvent, "eyes/events", self._on_event, 100)

    def _on_target(self, target: PointStamped) -> None:
        # The point is in the camera's optical frame: x right, y down, z forward.
        x, y, z = target.point.x, target.point.y, target.point.z
        pan_deg = math.degrees(math.atan2(-x, z))
        tilt_deg = math.degrees(math.atan2(-y, math.hypot(x, z)))
        range_m = math.hypot(x, y, z)
        self.get_logger().info(
            f"Target: pan {pan_deg:.0f} deg left, tilt {tilt_deg:.0f} deg up, {range_m:.2f} m away.",
            throttle_duration_sec=1.0,
        )

    def _on_event(self, event: EyeEvent) -> None:
        if event.kind == EyeEvent.EYE_CONTACT:
            transition = "started" if event.ongoing else "ended"
            self.get_logger().info(f"Eye contact with face {event.face_id} {transition}.")


if __name__ == "__main__":
    rclpy.init()
    with contextlib.suppress(KeyboardInterrupt, ExternalShutdownException):
        rclpy.spin(LookAtPerson())
