"""Fixtures that run the node as a process and communicate with it over DDS.

def test_example(start_node, probe, portrait):
    start_node(max_faces=1)
    eyes = probe.subscribe(FaceArray, "eyes")
    probe.create_camera().publish_until(portrait, lambda: eyes)
"""

import array
import fcntl
import itertools
import os
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import cv2
import numpy as np
import pytest
import yaml

TIMEOUT_S = 60
FRAME_PERIOD_NS = 33_333_333
# Higher domain ids use ports in Linux's ephemeral range.
MAX_DOMAIN_ID = 101
DEFAULT_PROGRAM = ("-m", "eye_detection_ros.node.main")
# Humble passes no message info, so no sequence number, to a callback.
HUMBLE_PROGRAM = """
import sys
from rclpy.node import Node
from eye_detection_ros.node.main import main
create = Node.create_subscription
Node.create_subscription = lambda node, message_type, topic, callback, *arguments, **options: create(
    node, message_type, topic, lambda message: callback(message), *arguments, **options
)
sys.exit(main())
"""

_namespaces = (f"/test_{os.getpid()}_{index}" for index in itertools.count())
_domain_ids = (1 + index % MAX_DOMAIN_ID for index in itertools.count(os.getpid()))


class FakeCamera:
    """Publishes images whose stamps advance by `FRAME_PERIOD_NS` unless a stamp is given."""

    def __init__(self, probe, topic, qos, message_type):
        self.probe = probe
        self.publisher = probe.node.create_publisher(message_type, topic, qos)
        self.stamp_ns = time.time_ns()

    def wait_for_subscriber(self):
        self.probe.wait_until(self.publisher.get_subscription_count)
        return self

    def build_message(self, pixels, **fields):
        """Return an `Image` of a gray or BGR array. `fields` replace the message's fields."""
        from sensor_msgs.msg import Image

        message = Image(height=pixels.shape[0], width=pixels.shape[1], step=pixels[0].nbytes)
        message.encoding = "mono8" if pixels.ndim == 2 else "bgr8"
        message.data = array.array("B", fields.pop("data", pixels.tobytes()))
        for name, value in fields.items():
            setattr(message, name, value)
        return message

    def publish(self, image, stamp_ns=None):
        """Publish an array or a message, and return its stamp."""
        message = image if hasattr(image, "header") else self.build_message(image)
        self.stamp_ns = self.stamp_ns + FRAME_PERIOD_NS if stamp_ns is None else stamp_ns
        message.header.stamp.sec, message.header.stamp.nanosec = divmod(self.stamp_ns, 10**9)
        message.header.frame_id = "camera_optical"
        self.publisher.publish(message)
        return self.stamp_ns

    def publish_until(self, image, until):
        """Publish at about 30 Hz until `until()` is true. `image` may be a function that returns one."""
        return self.probe.wait_until(
            until, on_tick=lambda: self.publish(image() if callable(image) else image)
        )

    def connect(self, image):
        """Wait for discovery and for pending frames. Return an empty list that collects `eyes`."""
        from eye_detection_ros.msg import FaceArray

        eyes = self.probe.subscribe(FaceArray, "eyes")
        self.publish_until(image, lambda: eyes)
        self.wait_for_result(eyes, self.publish(image))
        eyes.clear()
        return eyes

    def wait_for_result(self, eyes, stamp_ns):
        """Wait until the last message in `eyes` has the stamp `stamp_ns`, and return it."""

        def get_result():
            stamp = eyes[-1].header.stamp if eyes else None
            return stamp and divmod(stamp_ns, 10**9) == (stamp.sec, stamp.nanosec) and eyes[-1]

        return self.probe.wait_until(get_result)

    def close(self):
        self.probe.node.destroy_publisher(self.publisher)


class Probe:
    """A node in a unique namespace. Its callbacks run only inside `wait_until`."""

    def __init__(self, context):
        import rclpy
        from rclpy.executors import SingleThreadedExecutor

        self.namespace = next(_namespaces)
        self.node = rclpy.create_node(
            "probe", namespace=self.namespace, context=context, start_parameter_services=False
        )
        self.executor = SingleThreadedExecutor(context=context)
        self.executor.add_node(self.node)
        self.node_processes = []
        self._clients = {}

    def wait_until(self, condition, *, on_tick=lambda: None):
        """Spin until `condition()` is true, and return its value. `on_tick` is called at about 30 Hz."""
        deadline_s = time.monotonic() + TIMEOUT_S
        next_tick_s = 0
        while not (result := condition()):
            has_crashed = any(entry.process.poll() for entry in self.node_processes)
            if has_crashed or time.monotonic() > deadline_s:
                cause = "the node exited" if has_crashed else f"timed out after {TIMEOUT_S} s"
                logs = "".join(entry.log for entry in self.node_processes)
                pytest.fail(f"{cause} while waiting for {condition}\n{logs}")
            if time.monotonic() >= next_tick_s:
                next_tick_s = time.monotonic() + FRAME_PERIOD_NS / 1e9
                on_tick()
            self.executor.spin_once(timeout_sec=0.01)
        return result

    def subscribe(self, message_type, topic, qos=1000):
        """Wait until `topic` has a publisher, and return a list to which each message is appended."""
        messages = []
        subscription = self.node.create_subscription(message_type, topic, lambda m: messages.append(m), qos)
        self.wait_until(lambda: self.node.count_publishers(subscription.topic_name))
        return messages

    def create_camera(self, topic="image", qos=10, message_type=None):
        from sensor_msgs.msg import Image

        return FakeCamera(self, topic, qos, message_type or Image)

    def call_service(self, service_type, name, **fields):
        if name not in self._clients:
            self._clients[name] = self.node.create_client(service_type, name)
        self.wait_until(self._clients[name].service_is_ready)
        future = self._clients[name].call_async(service_type.Request(**fields))
        self.wait_until(future.done)
        return future.result()

    def close(self):
        self.executor.shutdown()
        self.node.destroy_node()


class NodeProcess:
    """The `eye_detector` program in a child process."""

    def __init__(self, probe, directory, arguments, parameters, environment, program):
        self.probe = probe
        self.directory = directory
        self._log_path = directory / "node.log"
        self._diagnostics = None
        command = [sys.executable, *program, "--ros-args"]
        command += ["-r", f"__ns:={probe.namespace}", *map(str, arguments)]
        if parameters:
            (directory / "node.yaml").write_text(yaml.safe_dump({"/**": {"ros__parameters": parameters}}))
            command += ["--params-file", "node.yaml"]
        environment = {**os.environ, "ROS_LOG_DIR": str(directory), **environment}
        with self._log_path.open("w") as log:
            self.process = subprocess.Popen(command, cwd=directory, env=environment, stdout=log, stderr=log)

    @property
    def log(self):
        return self._log_path.read_text()

    def set_parameters(self, **values):
        """Set parameters atomically, and return the `SetParametersResult`."""
        from rcl_interfaces.srv import SetParametersAtomically
        from rclpy.parameter import Parameter

        parameters = [Parameter(name, value=value).to_parameter_msg() for name, value in values.items()]
        name = "eye_detector/set_parameters_atomically"
        return self.probe.call_service(SetParametersAtomically, name, parameters=parameters).result

    def get_parameter(self, name):
        from rcl_interfaces.srv import GetParameters
        from rclpy.parameter import parameter_value_to_python

        response = self.probe.call_service(GetParameters, "eye_detector/get_parameters", names=[name])
        return parameter_value_to_python(response.values[0])

    def change_state(self, transition):
        """Request a lifecycle transition by its label or id, and return whether it succeeded."""
        from lifecycle_msgs.msg import Transition
        from lifecycle_msgs.srv import ChangeState

        request = Transition(label=transition) if isinstance(transition, str) else Transition(id=transition)
        return self.probe.call_service(ChangeState, "eye_detector/change_state", transition=request).success

    def get_state(self):
        from lifecycle_msgs.srv import GetState

        return self.probe.call_service(GetState, "eye_detector/get_state").current_state.label

    def get_diagnostics(self):
        """Return the latest status's values, `level` and `message`. Before the first, `level` is None."""
        from diagnostic_msgs.msg import DiagnosticArray

        if self._diagnostics is None:
            self._diagnostics = self.probe.subscribe(DiagnosticArray, "/diagnostics")
        for status in (status for message in reversed(self._diagnostics) for status in message.status):
            if f"{self.probe.namespace}/" in "/" + status.name:
                values = {
                    entry.key: entry.value if " " in entry.value else yaml.safe_load(entry.value)
                    for entry in status.values
                }
                return {**values, "level": ord(status.level), "message": status.message}
        return {"level": None, "message": ""}

    def stop(self, signal_number=signal.SIGINT):
        """Signal the process, and return its exit status."""
        self.process.send_signal(signal_number)
        try:
            return self.process.wait(TIMEOUT_S)
        finally:
            self.process.kill()


def pytest_itemcollected(item):
    if "domain_id" in getattr(item, "fixturenames", ()):
        item.add_marker(pytest.mark.slow)


@pytest.fixture
def face_image(portrait):
    """A gray crop of the portrait, small enough for Fast DDS's default shared-memory segment."""
    return cv2.cvtColor(portrait[20:220, 120:340], cv2.COLOR_BGR2GRAY)


@pytest.fixture
def add_noise():
    """A function that adds sensor noise to an image. Identical consecutive frames mean a frozen camera."""
    random = np.random.default_rng(0)
    return lambda pixels: cv2.add(pixels, random.integers(0, 3, pixels.shape, np.uint8))


@pytest.fixture(params=["default", "humble"])
def program(request):
    """The node's program on the installed rclpy, and with the features that Humble lacks removed."""
    return ("-c", HUMBLE_PROGRAM) if request.param == "humble" else DEFAULT_PROGRAM


@pytest.fixture
def domain_id(monkeypatch):
    """Set `ROS_DOMAIN_ID` to an id that no concurrent test holds.

    Consecutive tests get different ids, because a killed Fast DDS process leaves its port unusable.
    """
    for candidate in _domain_ids:
        path = Path(tempfile.gettempdir(), f"eye_detection_ros_{os.getuid()}_domain_{candidate}.lock")
        with path.open("a") as lock_file:
            try:
                fcntl.flock(lock_file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                continue
            monkeypatch.setenv("ROS_DOMAIN_ID", str(candidate))
            yield candidate
            return


@pytest.fixture
def ros_context(domain_id):
    import rclpy

    context = rclpy.Context()
    rclpy.init(args=[], context=context, domain_id=domain_id)
    yield context
    rclpy.shutdown(context=context)


@pytest.fixture
def probe(ros_context):
    probe = Probe(ros_context)
    yield probe
    probe.close()


@pytest.fixture
def start_node(probe, tmp_path_factory):
    """Start the node in the probe's namespace. A node that is still running must exit cleanly at teardown."""

    def start(*ros_arguments, environment=None, program=DEFAULT_PROGRAM, **parameters):
        directory = tmp_path_factory.mktemp("node")
        node = NodeProcess(probe, directory, ros_arguments, parameters, environment or {}, program)
        probe.node_processes.append(node)
        return node

    yield start
    statuses = [node.stop() if node.process.returncode is None else 0 for node in probe.node_processes]
    for node, status in zip(probe.node_processes, statuses, strict=True):
        assert status == 0, node.log
        assert "Traceback" not in node.log, node.log
