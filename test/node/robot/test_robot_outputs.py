"""Markers, detections, TF and the examples, with the node as a process."""

import json
import math
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from visualization_msgs.msg import Marker, MarkerArray

from eye_detection_ros.msg import FaceArray

pytestmark = pytest.mark.slow

ROOT = Path(__file__).resolve().parents[3]
FOCAL_LENGTH_PX = 600.0
# Prefixes of the upstream packages' type hashes.
UPSTREAM_HASH_PREFIXES = {
    "tf2_msgs/msg/TFMessage": "e369d0f05a23ae52",
    "vision_msgs/msg/Detection2DArray": "214274120007f4a6",
    "hri_msgs/msg/IdsList": "7e0812d1ac945c98",
    "hri_msgs/msg/NormalizedRegionOfInterest2D": "2e50c93f1ca166ee",
    "hri_msgs/msg/FacialLandmarks": "f1d6b0ba159f4d6b",
}


def to_tuple(vector):
    return vector.x, vector.y, vector.z


def test_the_type_hashes_match_the_upstream_packages(robot_messages):
    prefixes = robot_messages.get("AMENT_PREFIX_PATH", os.environ["AMENT_PREFIX_PATH"]).split(":")
    for name, hash_prefix in UPSTREAM_HASH_PREFIXES.items():
        paths = [path for prefix in prefixes for path in Path(prefix).glob(f"share/{name}.json")]
        if not paths:
            pytest.skip("this ROS release has no type hashes")
        assert json.loads(paths[0].read_text())["type_hashes"][0]["hash_string"].startswith(
            f"RIHS01_{hash_prefix}"
        )


def test_a_calibrated_camera_gives_markers_tf_and_detections(
    robot_messages, start_node, probe, portrait, portrait_eyes, create_calibrated_camera
):
    from tf2_msgs.msg import TFMessage
    from vision_msgs.msg import Detection2DArray

    node = start_node(
        "--params-file", ROOT / "config/robot.yaml", environment=robot_messages, face_name_prefix="front"
    )
    eyes = probe.subscribe(FaceArray, "eyes")
    markers = probe.subscribe(MarkerArray, "eyes/markers")
    detections = probe.subscribe(Detection2DArray, "eyes/detections")
    tf = probe.subscribe(TFMessage, "/tf")
    probe.create_camera().publish_until(
        portrait, until=lambda: markers and detections and detections[-1].detections
    )
    assert [marker.action for marker in markers[-1].markers] == [Marker.DELETEALL]
    assert not tf
    for detection, name, pupil in zip(
        detections[-1].detections, ("right_eye", "left_eye"), portrait_eyes, strict=True
    ):
        assert detection.results[0].hypothesis.class_id == name
        assert detection.id.endswith(f"/{name}")
        assert math.dist((detection.bbox.center.position.x, detection.bbox.center.position.y), pupil) < 6
        assert detection.bbox.size_x > detection.bbox.size_y > 0

    create_calibrated_camera(512, 512, FOCAL_LENGTH_PX).publish_until(
        portrait, lambda: tf and len(markers[-1].markers) > 1
    )
    head, gaze = tf[-1].transforms
    (face,) = probe.wait_until(
        lambda: next((entry.faces for entry in eyes if entry.header == head.header), None)
    )
    assert (head.child_frame_id, gaze.child_frame_id) == (f"face_front_{face.id}", f"gaze_front_{face.id}")
    depth_m = FOCAL_LENGTH_PX * 0.063 / math.dist(*portrait_eyes)
    midpoint = (np.mean(portrait_eyes, axis=0) - 255.5) / FOCAL_LENGTH_PX
    assert to_tuple(head.transform.translation) == pytest.approx(np.append(midpoint, 1) * depth_m, rel=0.15)
    assert head.transform.rotation == face.head_pose.orientation
    markers_by_namespace = {marker.ns: marker for marker in markers[-1].markers[1:]}
    assert set(markers_by_namespace) == {"eyes", "head", "gaze"}
    assert to_tuple(markers_by_namespace["eyes"].points[0]) == pytest.approx(
        to_tuple(face.right_eye.position_m), abs=0.05
    )
    assert markers_by_namespace["head"].points[1].z < markers_by_namespace["head"].points[0].z

    assert node.set_parameters(publish_tf=False).successful
    probe.wait_until(lambda: not probe.node.count_publishers("/tf"))


@pytest.mark.parametrize(
    ("example", "preset", "expected"),
    [("driver_alerts", "driver_camera", "No alert."), ("look_at_person", "robot", "m away")],
)
def test_an_example_runs_with_its_preset(
    start_node, probe, portrait, create_calibrated_camera, tmp_path, example, preset, expected
):
    start_node("--params-file", ROOT / "config" / f"{preset}.yaml")
    log = tmp_path / "log"
    command = [
        sys.executable,
        ROOT / "examples" / f"{example}.py",
        "--ros-args",
        "-r",
        f"__ns:={probe.namespace}",
    ]
    with log.open("w") as output:
        process = subprocess.Popen(command, stderr=output, env={**os.environ, "ROS_LOG_DIR": str(tmp_path)})
    try:
        create_calibrated_camera(512, 512, FOCAL_LENGTH_PX).publish_until(
            portrait, lambda: expected in log.read_text() or process.poll()
        )
    finally:
        # Under load, `rclpy.spin` can miss a SIGTERM.
        process.kill()
        process.wait()
    assert expected in log.read_text()
