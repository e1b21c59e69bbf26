"""QoS matching, and the delivery of large images on Fast DDS."""

import os
import shutil
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import psutil
import pytest
from rclpy.qos import qos_profile_sensor_data
from rclpy.utilities import get_rmw_implementation_identifier

from eye_detection_ros.msg import DriverWarning, FaceArray
from eye_detection_ros.node.process import PROFILE_VARIABLES, receive_over_udp

ROOT = Path(__file__).resolve().parents[2]
SHIPPED_PROFILE = ROOT / "config" / "fastdds_large_images.xml"
IN_LOOPBACK_NAMESPACE = ["unshare", "-rn", "sh", "-c", 'ip link set lo up && exec "$@"', "sh"]
BEST_EFFORT_CAMERA = """
import array, sys, time, rclpy
from sensor_msgs.msg import Image
rclpy.init(args=[])
node = rclpy.create_node("camera", namespace=sys.argv[1])
publisher = node.create_publisher(Image, "image", rclpy.qos.qos_profile_sensor_data)
image = Image(width=1920, height=1080, step=5760, encoding="rgb8", data=array.array("B", bytes(5760 * 1080)))
try:
    while rclpy.ok():
        publisher.publish(image)
        time.sleep(0.05)
except KeyboardInterrupt:
    pass
"""

needs_fast_dds = pytest.mark.skipif(
    "fastrtps" not in get_rmw_implementation_identifier(), reason="needs Fast DDS"
)


def test_the_subscription_follows_a_camera_that_restarts_with_another_qos(start_node, probe, face_image):
    camera = probe.create_camera(qos=qos_profile_sensor_data)
    start_node()
    eyes = probe.subscribe(FaceArray, "eyes")
    for width, next_qos in enumerate((10, qos_profile_sensor_data, 10, None), start=200):
        image = face_image[:, :width].copy()
        camera.publish_until(image, lambda width=width: eyes and eyes[-1].image_width == width)
        if next_qos:
            camera.close()
            camera = probe.create_camera(qos=next_qos)
    camera.publish_until(np.zeros((1080, 1920, 3), np.uint8), lambda: eyes[-1].image_width == 1920)


@needs_fast_dds
@pytest.mark.slow
@pytest.mark.parametrize("discovery_range", ["LOCALHOST", "SUBNET"])
def test_a_default_best_effort_720p_camera_is_received(discovery_range, tmp_path):
    if int(Path("/proc/sys/net/core/rmem_max").read_text()) < 4 << 20:
        pytest.skip("needs net.core.rmem_max of at least 4 MB")
    # The namespace also isolates the benchmark's domain id from those of concurrent tests.
    if (
        not shutil.which("unshare")
        or subprocess.run([*IN_LOOPBACK_NAMESPACE, "true"], check=False).returncode
    ):
        pytest.skip("needs unshare, ip and unprivileged network namespaces")
    command = [
        *IN_LOOPBACK_NAMESPACE,
        sys.executable,
        "-m",
        "benchmarks.delivery",
        "--lockstep",
        "--frames=40",
    ]
    command += ["--subnet"] if discovery_range == "SUBNET" else []
    python_path = os.pathsep.join(filter(None, [os.getenv("PYTHONPATH"), str(ROOT)]))
    environment = {**os.environ, "PYTHONPATH": python_path, "ROS_LOG_DIR": str(tmp_path)}
    result = subprocess.run(
        command, cwd=tmp_path, env=environment, capture_output=True, text=True, check=False
    )
    assert result.returncode == 0, result.stderr
    assert int(result.stdout.splitlines()[-1].split()[0]) >= 0.95 * 40


@needs_fast_dds
def test_transport_loss_is_counted_and_makes_the_warning_unavailable(
    start_node, probe, face_image, add_noise, program
):
    # This setting leaves the node on shared memory, where a 512 kB segment cannot hold the large image.
    node = start_node(
        environment={"FASTDDS_BUILTIN_TRANSPORTS": "DEFAULT"}, program=program, forward_known=True
    )
    camera = probe.create_camera(qos=qos_profile_sensor_data)
    warnings = probe.subscribe(DriverWarning, "eyes/warning")
    eyes = camera.connect(face_image)
    large_message = camera.build_message(np.zeros((1080, 1920), np.uint8))

    def is_loss_reported():
        report = node.get_diagnostics()
        causes = {(warning.level, warning.cause) for warning in warnings}
        is_unavailable = (DriverWarning.LEVEL_UNAVAILABLE, DriverWarning.CAUSE_FRAME_LOSS) in causes
        return is_unavailable and "rmem_max" in report["message"] and report["frames_lost"] > 0

    def publish_mostly_lost_frames():
        process = psutil.Process(node.process.pid)
        process.suspend()
        for _ in range(5):
            camera.publish(large_message)
        process.resume()
        frame_count = len(eyes)
        camera.publish_until(lambda: add_noise(face_image), lambda: len(eyes) > frame_count)

    probe.wait_until(is_loss_reported, on_tick=publish_mostly_lost_frames)


@needs_fast_dds
def test_the_shipped_profile_carries_1080p_best_effort_images(start_node, probe, tmp_path):
    variables = dict.fromkeys(PROFILE_VARIABLES.values(), str(SHIPPED_PROFILE))
    node = start_node(environment=variables)
    eyes = probe.subscribe(FaceArray, "eyes")
    command = [sys.executable, "-c", BEST_EFFORT_CAMERA, probe.namespace]
    with subprocess.Popen(command, cwd=tmp_path, env={**os.environ, **variables}) as camera:
        try:
            probe.wait_until(lambda: len(eyes) >= 20)
        finally:
            camera.terminate()
    assert eyes[-1].image_width == 1920
    assert "XML" not in node.log


def test_the_shipped_profile_declares_no_network_transport():
    """Humble keeps a profile's transports on every interface, even under ROS_LOCALHOST_ONLY=1."""
    assert [element.text for element in ElementTree.parse(SHIPPED_PROFILE).findall(".//{*}type")] == ["SHM"]


@needs_fast_dds
def test_localhost_only_restricts_the_udp_profile_to_loopback(start_node, probe, face_image):
    node = start_node(environment={"ROS_LOCALHOST_ONLY": "1"})
    probe.create_camera().connect(face_image)
    connections = psutil.Process(node.process.pid).net_connections("udp4")
    assert "127.0.0.1" in {connection.laddr.ip for connection in connections}


@needs_fast_dds
@pytest.mark.parametrize("name", [*PROFILE_VARIABLES.values(), "FASTDDS_BUILTIN_TRANSPORTS", "file", None])
def test_the_udp_profile_applies_only_without_a_user_configuration(ros_context, monkeypatch, tmp_path, name):
    monkeypatch.chdir(tmp_path)
    for variable in PROFILE_VARIABLES.values():
        monkeypatch.delenv(variable, raising=False)
    if name == "file":
        (tmp_path / "DEFAULT_FASTDDS_PROFILES.xml").touch()
    elif name:
        monkeypatch.setenv(name, "user")
    before = dict(os.environ)
    with receive_over_udp():
        changed_names = {variable for variable, _ in os.environ.items() - before.items()}
    assert len(changed_names) == (0 if name else 1)
    assert changed_names <= set(PROFILE_VARIABLES.values())
    assert os.environ == before
