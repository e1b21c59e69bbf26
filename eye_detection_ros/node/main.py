"""The `eye_detector` program."""

import gc
import signal
import sys
import traceback

from eye_detection_ros.errors import EyeDetectionError
from eye_detection_ros.node.process import (
    configure_allocator,
    receive_over_udp,
    release_memory,
    use_one_blas_thread,
)

_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)


def main() -> int:
    # rclpy's handlers would shut the context down during a callback. These let the callback finish, and are
    # installed before the slow imports.
    received_signals: list[int] = []
    for signal_number in _STOP_SIGNALS:
        signal.signal(signal_number, lambda received, _frame: received_signals.append(received))
    configure_allocator()
    use_one_blas_thread()
    try:
        return _run_node(received_signals)
    finally:
        # Python restores the default handlers at exit, and under `ros2 launch` SIGINT can arrive twice.
        for signal_number in _STOP_SIGNALS:
            signal.signal(signal_number, signal.SIG_IGN)
        # The DDS participant is deleted only when the node is collected. A leaked participant keeps its
        # shared-memory port, which can delay or prevent delivery to the next process that gets that port.
        release_memory()


def _run_node(received_signals: list[int]) -> int:
    """Spin the node until `received_signals` is not empty, and return the exit status."""
    try:
        import rclpy
    except ImportError as error:
        sys.exit(f"eye_detector needs ROS 2: source its setup file first ({error})")
    from rclpy.executors import SingleThreadedExecutor
    from rclpy.logging import get_logger
    from rclpy.signals import SignalHandlerOptions

    from eye_detection_ros.node.eye_detector_node import NODE_NAME, EyeDetectorNode

    try:
        rclpy.init(signal_handler_options=SignalHandlerOptions.NO)
    except RuntimeError as error:
        sys.exit(f"{NODE_NAME} cannot start: {error}")
    try:
        with receive_over_udp():
            node = EyeDetectorNode()
        if not node.start():
            return 1
        # A full collection would otherwise traverse every start-up object during some frame.
        gc.freeze()
        # `EventsExecutor` is cheaper, but can crash the process when a subscription is replaced.
        executor = SingleThreadedExecutor()
        executor.add_node(node)
        while not received_signals and rclpy.ok():
            try:
                # The diagnostics timer ends the wait at least once a second.
                executor.spin_once()
            except Exception:
                # For example, a response to a client that has exited. Monitoring must continue.
                node.get_logger().error(traceback.format_exc(), throttle_duration_sec=30)
        executor.shutdown()
        node.destroy_node()
    except EyeDetectionError as error:
        get_logger(NODE_NAME).fatal(str(error))
        return 1
    finally:
        rclpy.try_shutdown()
    return 0


if __name__ == "__main__":
    sys.exit(main())
