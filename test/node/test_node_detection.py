"""Results for valid images, with and without calibration and depth."""

import array
import math

import cv2
import numpy as np
import pytest
from rclpy.qos import DurabilityPolicy, QoSProfile
from sensor_msgs.msg import CameraInfo, CompressedImage, Image

from eye_detection_ros.msg import FaceArray

LATCHED = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)


def build_camera_info(width, height, focal_px):
    k = [focal_px, 0.0, width / 2, 0.0, focal_px, height / 2, 0.0, 0.0, 1.0]
    return CameraInfo(width=width, height=height, k=k)


def assert_eyes_near(face, expected_centers):
    for eye, expected in zip((face.right_eye, face.left_eye), expected_centers, strict=True):
        assert math.dist((eye.center.x, eye.center.y), expected) < 6


def test_each_frame_gives_a_face_array_with_its_header(start_node, probe, portrait, portrait_eyes):
    start_node()
    eyes, camera = probe.subscribe(FaceArray, "eyes"), probe.create_camera()
    camera.publish_until(portrait, lambda: eyes and eyes[-1].faces)
    assert_eyes_near(eyes[-1].faces[0], portrait_eyes)

    empty = camera.wait_for_result(eyes, camera.publish(np.full((121, 161), 128, np.uint8)))
    assert (empty.header.frame_id, empty.image_width, empty.image_height) == ("camera_optical", 161, 121)
    assert not empty.faces

    camera.publish_until(portrait, lambda: eyes[-1].faces)
    images = probe.subscribe(Image, "eyes/image", qos=5)
    camera.publish_until(portrait, lambda: images)
    assert images[0].encoding == "bgr8"
    is_drawn = (np.frombuffer(images[0].data, np.uint8).reshape(portrait.shape) != portrait).any(axis=2)
    assert is_drawn[90:115, 190:260].any()
    assert not is_drawn[300:400].any()


def test_remapping_image_moves_the_compressed_topic_and_camera_info(
    start_node, probe, portrait, portrait_eyes
):
    node = start_node("-r", "image:=cam/image_raw", image_transport="compressed")
    eyes = probe.subscribe(FaceArray, "eyes")
    camera = probe.create_camera("cam/image_raw/compressed", message_type=CompressedImage)
    jpeg = CompressedImage(format="jpeg", data=array.array("B", cv2.imencode(".jpg", portrait)[1].tobytes()))
    camera.publish_until(jpeg, lambda: eyes and eyes[-1].faces and node.get_diagnostics().get("faces"))
    assert_eyes_near(eyes[-1].faces[0], portrait_eyes)
    assert math.isnan(eyes[-1].faces[0].right_eye.ray.x)
    assert node.get_diagnostics()["calibrated"] is False

    def has_focal_length(focal_px):
        eye = eyes[-1].faces[0].right_eye
        return eye.ray.x / eye.ray.z == pytest.approx((eye.center.x - 256) / focal_px, abs=1e-5)

    # The calibration is latched and published once, and then changes, as with a zoom lens.
    info_publisher = probe.node.create_publisher(CameraInfo, "cam/camera_info", LATCHED)
    for focal_px in (500.0, 800.0):
        info_publisher.publish(build_camera_info(512, 512, focal_px))
        camera.publish_until(jpeg, lambda focal_px=focal_px: has_focal_length(focal_px))
    camera.publish_until(jpeg, lambda: node.get_diagnostics()["calibrated"] is True)

    info_publisher.publish(build_camera_info(640, 480, 500.0))
    camera.publish_until(jpeg, lambda: "640x480" in node.get_diagnostics()["message"])
    assert node.get_diagnostics()["calibrated"] is False


def test_depth_sets_positions_and_is_reported_when_missing_or_late(
    start_node, probe, face_image, add_noise, portrait_eyes
):
    node = start_node("-r", "depth:=cam/depth", driver_monitoring=False)
    height, width = face_image.shape
    info_publisher = probe.node.create_publisher(CameraInfo, "camera_info", LATCHED)
    info_publisher.publish(build_camera_info(width, height, 500.0))
    camera = probe.create_camera()
    eyes = camera.connect(face_image)
    estimated_m, measured_m = 500 * 0.063 / math.dist(*portrait_eyes), 0.64

    def has_distance(distance_m, tolerance_m):
        return eyes and eyes[-1].faces[0].head_pose.position_m.z == pytest.approx(distance_m, abs=tolerance_m)

    def has_diagnostic(status, text):
        report = node.get_diagnostics()
        return report.get("depth") == status and text in report["message"]

    camera.publish_until(
        lambda: add_noise(face_image),
        lambda: has_distance(estimated_m, 0.05) and has_diagnostic("fallback", "missing"),
    )
    depth_camera = probe.create_camera("cam/depth")
    depth = depth_camera.build_message(
        np.full((height, width), 1000 * measured_m, np.uint16), encoding="16UC1"
    )

    def publish_pair(depth_delay_ns):
        depth_camera.publish(depth, camera.stamp_ns - depth_delay_ns)
        camera.publish(add_noise(face_image))

    probe.wait_until(
        lambda: has_distance(measured_m, 0.02) and has_diagnostic("ok", ""), on_tick=lambda: publish_pair(0)
    )
    probe.wait_until(
        lambda: has_distance(estimated_m, 0.05) and has_diagnostic("fallback", "late"),
        on_tick=lambda: publish_pair(10**9),
    )
    depth.encoding = "mono8"
    probe.wait_until(lambda: has_diagnostic("fallback", "mono8"), on_tick=lambda: publish_pair(0))
    assert node.get_diagnostics()["frames_failed"] == 0
