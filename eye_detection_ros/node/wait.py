"""Waits until a detector node is ready for images, or has processed its last one."""

import argparse
import sys
import time
from collections import deque
from typing import Any

import rclpy
from diagnostic_msgs.msg import DiagnosticArray
from rclpy.executors import ExternalShutdownException

from eye_detection_ros.node.diagnostics import get_status_name

_CONDITIONS = {
    "ready": lambda report: report["publishers"] != "0",
    "idle": lambda report: float(report["input_rate_hz"]) == 0,
}
_DEFAULT_TIMEOUTS_S = {"ready": 60.0, "idle": float("inf")}


def wait_for_state(state: str, node_name: str, timeout_s: float) -> str | None:
    """Wait until the node `node_name` is `ready` or `idle`. Return an error message, or None on success."""
    # Two reports are a second apart, which lets discovery complete on the publisher's side too.
    reports: deque[dict[str, str]] = deque(maxlen=2)

    def collect_reports(message: Any) -> None:
        for status in message.status:
            if status.name == get_status_name(node_name):
                reports.append(
                    {"message": status.message} | {entry.key: entry.value for entry in status.values}
                )

    node = rclpy.create_node(f"wait_until_{state}", start_parameter_services=False)
    node.create_subscription(DiagnosticArray, "/diagnostics", collect_reports, 100)
    deadline_s = time.monotonic() + timeout_s
    while len(reports) < 2 or not all(map(_CONDITIONS[state], reports)):
        if time.monotonic() > deadline_s:
            cause = reports[-1]["message"] if reports else "It publishes no diagnostics."
            return f"{node_name} is not {state} after {timeout_s:g} s. {cause}"
        rclpy.spin_once(node, timeout_sec=0.2)
    counts = ", ".join(
        f"{reports[-1]['frames_' + outcome]} {outcome}" for outcome in ("processed", "dropped", "failed")
    )
    if state == "idle" and reports[-1]["frames_processed"] == "0":
        cause = reports[-1]["last_error"] or reports[-1]["message"]
        return f"{node_name} has processed no frame ({counts}). {cause}"
    print(f"{node_name} is {state}. Frames: {counts}.")
    return None


def main() -> str | None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("state", choices=_CONDITIONS)
    parser.add_argument("detector", help="the node's full name, such as /eye_detector")
    parser.add_argument("--timeout", type=float, help="in seconds (default: 60 for ready, and none for idle)")
    arguments = parser.parse_args()
    timeout_s = arguments.timeout or _DEFAULT_TIMEOUTS_S[arguments.state]
    rclpy.init(args=[])
    try:
        return wait_for_state(arguments.state, arguments.detector, timeout_s)
    except (KeyboardInterrupt, ExternalShutdownException):
        return None
    finally:
        rclpy.try_shutdown()


if __name__ == "__main__":
    sys.exit(main())
