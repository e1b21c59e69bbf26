"""Isolates a benchmark's ROS traffic."""

import os


def keep_ros_local() -> None:
    """Give this process and its children their own domain, on this host only. Call it before `rclpy.init`."""
    for name in ("ROS_STATIC_PEERS", "ROS_DISCOVERY_SERVER"):
        os.environ.pop(name, None)
    os.environ.update(ROS_DOMAIN_ID=str(1 + os.getpid() % 101), ROS_AUTOMATIC_DISCOVERY_RANGE="LOCALHOST")
    if os.getenv("ROS_DISTRO") == "humble":
        os.environ["ROS_LOCALHOST_ONLY"] = "1"
