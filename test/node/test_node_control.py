"""Parameters, lifecycle, signals and composition."""

import os
import signal
from pathlib import Path

import psutil
import pytest
import yaml
from lifecycle_msgs.msg import Transition
from rcl_interfaces import msg as parameter_messages
from rcl_interfaces.srv import DescribeParameters, SetParameters, SetParametersAtomically
from rclpy.executors import MultiThreadedExecutor, SingleThreadedExecutor
from rclpy.parameter import Parameter
from rclpy.qos import ReliabilityPolicy
from sensor_msgs.msg import Image

from eye_detection_ros import Config
from eye_detection_ros.msg import FaceArray
from eye_detection_ros.node.eye_detector_node import EyeDetectorNode

ROOT = Path(__file__).resolve().parents[2]
EXIT_TIMEOUT_S = 90


@pytest.fixture
def create_node(ros_context, probe):
    """Create the node in this process, in the probe's namespace."""
    nodes = []

    def create(**parameters):
        overrides = [Parameter(name, value=value) for name, value in parameters.items()]
        nodes.append(
            EyeDetectorNode(context=ros_context, namespace=probe.namespace, parameter_overrides=overrides)
        )
        return nodes[-1]

    yield create
    for node in nodes:
        node.destroy_node()


@pytest.mark.parametrize(
    ("parameters", "expected_text"),
    [
        ({"max_face": 2}, "max_faces"),
        ({"mirrored": "sometimes"}, "mirrored"),
        ({"network_dir": "/no/such/models"}, "/no/such/models"),
    ],
)
def test_an_invalid_parameter_fails_start_up_and_is_named(start_node, parameters, expected_text):
    node = start_node(**parameters)
    assert node.process.wait(EXIT_TIMEOUT_S) == 1
    assert expected_text in node.log


def test_a_corrupt_model_fails_start_up_with_its_path(start_node, tmp_path):
    for model in (ROOT / "eye_detection_ros" / "models").glob("*.onnx"):
        (tmp_path / model.name).write_bytes(model.read_bytes()[:100])
    node = start_node(network_dir=str(tmp_path))
    assert node.process.wait(EXIT_TIMEOUT_S) == 1
    assert f"{tmp_path}{os.sep}" in node.log


def test_a_malformed_parameter_file_is_named(start_node, tmp_path):
    (tmp_path / "malformed.yaml").write_text("max_faces: 2\n")
    node = start_node("--params-file", tmp_path / "malformed.yaml")
    assert node.process.wait(EXIT_TIMEOUT_S) == 1
    assert "malformed.yaml" in node.log


def test_parameters_have_descriptors_and_change_atomically(start_node, probe, face_image):
    node = start_node("--params-file", ROOT / "config" / "eye_detection.yaml", sleep_s=4)
    specs = Config.get_parameter_specs()
    response = probe.call_service(DescribeParameters, "eye_detector/describe_parameters", names=list(specs))
    descriptors = dict(zip(specs, response.descriptors, strict=True))
    assert all(descriptors[name].description == spec.description for name, spec in specs.items())
    assert descriptors["max_faces"].integer_range[0].from_value == 1
    assert descriptors["blink_depth"].floating_point_range[0].to_value == 1.0
    assert "compressed" in descriptors["image_transport"].additional_constraints
    assert repr(node.get_parameter("sleep_s")) == "4.0"

    for invalid_values, expected_text in [
        ({"sleep_s": 0.6}, "sleep_s"),
        ({"rotation_deg": 45}, "rotation_deg"),
        ({"mirrored": 1}, "mirrored"),
        ({"sleep": 5.0}, "sleep_s"),
        ({"driver_region": [0.0, 1.0]}, "driver_region"),
        ({"autostart": False}, "autostart"),
        ({"network_dir": "/no/such/models"}, "/no/such/models"),
    ]:
        result = node.set_parameters(max_image_pixels=1000, **invalid_values)
        assert not result.successful
        assert expected_text in result.reason
        assert node.get_parameter("max_image_pixels") == Config().max_image_pixels

    untyped = parameter_messages.Parameter(name="max_faces", value=parameter_messages.ParameterValue(type=99))
    service_name = "eye_detector/set_parameters_atomically"
    assert not probe.call_service(
        SetParametersAtomically, service_name, parameters=[untyped]
    ).result.successful

    # No rejected change reached the decoder, which would then reject this frame.
    camera = probe.create_camera()
    camera.connect(face_image)

    # Alone, the new sleep_s would exceed unresponsive_s.
    assert node.set_parameters(sleep_s=20, unresponsive_s=30, driver_region=[0, 0, 1, 1]).successful
    assert repr(node.get_parameter("sleep_s")) == "20.0"
    assert node.set_parameters(max_image_pixels=1000).successful
    camera.publish_until(face_image, lambda: "Bad frame" in node.log)
    assert node.set_parameters(image_transport="Compressed").successful
    assert node.get_parameter("image_transport") == "compressed"
    probe.wait_until(lambda: probe.node.count_subscribers(f"{probe.namespace}/image/compressed"))
    probe.wait_until(lambda: not camera.publisher.get_subscription_count())


@pytest.mark.parametrize("path", sorted((ROOT / "config").glob("*.yaml")), ids=lambda path: path.name)
def test_a_shipped_file_loads_into_a_running_node(create_node, probe, path):
    node = create_node()
    assert node.start()
    probe.executor.add_node(node)
    # Like `ros2 param load`, this sets the parameters one by one.
    for source in (path, ROOT / "config" / "eye_detection.yaml"):
        (section,) = yaml.safe_load(source.read_text()).values()
        values = section["ros__parameters"]
        parameters = [Parameter(name, value=value).to_parameter_msg() for name, value in values.items()]
        response = probe.call_service(SetParameters, "eye_detector/set_parameters", parameters=parameters)
        assert [result.reason for result in response.results if not result.successful] == []
        assert {name: node.get_parameter(name).value for name in values} == values


def test_qos_overrides_set_a_result_topics_reliability(create_node, probe):
    topic = f"{probe.namespace}/eyes/warning"
    assert create_node(**{f"qos_overrides.{topic}.publisher.reliability": "best_effort"}).start()
    for name, reliability in (
        (topic, ReliabilityPolicy.BEST_EFFORT),
        (f"{probe.namespace}/eyes", ReliabilityPolicy.RELIABLE),
    ):
        (publisher,) = probe.wait_until(lambda name=name: probe.node.get_publishers_info_by_topic(name))
        assert publisher.qos_profile.reliability == reliability


@pytest.mark.parametrize("executor_class", [SingleThreadedExecutor, MultiThreadedExecutor])
def test_the_node_shares_an_executor_with_another_node(create_node, probe, face_image, executor_class):
    node = create_node()
    assert node.start()
    probe.executor.shutdown()
    probe.executor = executor_class(context=node.context)
    probe.executor.add_node(probe.node)
    probe.executor.add_node(node)
    eyes, camera = probe.subscribe(FaceArray, "eyes"), probe.create_camera()
    camera.publish_until(face_image, lambda: eyes and eyes[-1].faces)
    # A burst takes the deferred path through the image queue.
    stamps_ns = [camera.publish(face_image) for _ in range(5)]
    assert len(camera.wait_for_result(eyes, stamps_ns[-1]).faces) == 1
    probe.executor.shutdown()


def test_every_lifecycle_transition_works_repeatedly(start_node, probe, face_image, program):
    node = start_node(autostart=False, program=program)
    camera = probe.create_camera()
    assert node.get_state() == "unconfigured"
    assert not node.change_state(Transition.TRANSITION_ACTIVATE)
    probe.wait_until(lambda: "not active" in node.get_diagnostics()["message"])

    assert node.set_parameters(network_dir="/no/such/models").successful
    assert not node.change_state("configure")
    assert node.get_state() == "unconfigured"
    assert node.set_parameters(network_dir="").successful

    eyes = []
    probe.node.create_subscription(FaceArray, "eyes", lambda message: eyes.append(message), 10)
    probe.node.create_subscription(Image, "eyes/image", lambda _: None, 1)
    for _ in range(2):
        assert node.change_state("configure")
        for _ in range(2):
            assert node.change_state("activate")
            start_s = camera.publish(face_image, camera.stamp_ns + 10**10) // 10**9
            camera.publish_until(
                face_image, lambda s=start_s: eyes and eyes[-1].faces and eyes[-1].header.stamp.sec >= s
            )
            assert node.change_state("deactivate")
            probe.wait_until(lambda: not camera.publisher.get_subscription_count())
        assert node.change_state("cleanup")
        probe.wait_until(lambda: not probe.node.count_publishers(f"{probe.namespace}/eyes/image"))
        probe.wait_until(lambda: not probe.node.count_publishers(f"{probe.namespace}/eyes"))

    assert all(node.change_state(transition) for transition in ("configure", "activate", "shutdown"))
    assert node.get_state() == "finalized"
    probe.wait_until(lambda: not probe.node.count_publishers(f"{probe.namespace}/eyes"))


@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_during_processing_stops_the_node_cleanly(start_node, probe, face_image, signal_number):
    node, camera = start_node(lossless=True), probe.create_camera()
    camera.connect(face_image)
    # Fast DDS holds a lock file for each shared-memory segment until its participant is deleted.
    paths = [Path(entry.path) for entry in psutil.Process(node.process.pid).open_files()]
    lock_paths = [path for path in paths if path.name.endswith("_el") and "port" not in path.name]
    assert lock_paths
    for _ in range(50):
        camera.publish(face_image)
    node.process.send_signal(signal_number)
    assert node.stop(signal_number) == 0
    assert [path for path in lock_paths if path.exists()] == []


def test_a_signal_during_start_up_stops_the_node_cleanly(start_node, probe):
    node = start_node()
    process = psutil.Process(node.process.pid)
    probe.wait_until(lambda: any("_rclpy" in entry.path for entry in process.memory_maps()))
    assert node.stop() == 0


def test_the_node_opens_only_dds_sockets_and_writes_only_its_log(start_node, probe, face_image):
    node = start_node()
    probe.create_camera().connect(face_image)
    process = psutil.Process(node.process.pid)
    assert not process.net_connections("tcp")
    written = [entry.path for entry in process.open_files() if entry.mode != "r"]
    assert [path for path in written if not path.endswith(".log") and not path.startswith("/dev/shm/")] == []
    assert {path.suffix for path in node.directory.iterdir()} == {".log"}
