"""Invalid frames, irregular stamps, overload, and the diagnostics that report them."""

import array
import signal
import struct
import subprocess
import sys
import zlib

import cv2
import numpy as np
import psutil
from diagnostic_msgs.msg import DiagnosticStatus
from rclpy.qos import HistoryPolicy, QoSProfile, qos_profile_sensor_data
from sensor_msgs.msg import CompressedImage
from std_msgs.msg import String

from eye_detection_ros.msg import EyeEvent

KEEP_ALL = QoSProfile(history=HistoryPolicy.KEEP_ALL, depth=1)
WARN = ord(DiagnosticStatus.WARN)
STALLED_SUBSCRIBER = """
import os, signal, sys, rclpy
from eye_detection_ros.msg import FaceArray
from sensor_msgs.msg import Image
rclpy.init(args=[])
node = rclpy.create_node("stalled", namespace=sys.argv[1])
node.create_subscription(FaceArray, "eyes", lambda _: None, 1)
node.create_subscription(Image, "eyes/image", lambda _: os.kill(os.getpid(), signal.SIGSTOP), 1)
rclpy.spin(node)
"""


def get_stamps_ns(messages):
    return [message.header.stamp.sec * 10**9 + message.header.stamp.nanosec for message in messages]


def build_compressed_image(data):
    return CompressedImage(format="png", data=array.array("B", bytes(data)))


def build_oversized_png():
    png = bytearray(cv2.imencode(".png", np.zeros((8, 8), np.uint8))[1].tobytes())
    png[16:24] = struct.pack(">II", 30000, 30000)
    png[29:33] = struct.pack(">I", zlib.crc32(png[12:29]))
    return png


def test_each_kind_of_invalid_frame_is_logged_once_and_always_counted(start_node, probe, face_image):
    node, camera = start_node(lossless=True), probe.create_camera(qos=KEEP_ALL)
    eyes = camera.connect(face_image)
    invalid_messages = [
        camera.build_message(face_image, data=bytes(100)),
        camera.build_message(face_image, step=10),
        camera.build_message(face_image, width=0, height=0, data=b""),
        camera.build_message(face_image, width=30000, height=30000, step=30000),
        camera.build_message(face_image, encoding="rainbow"),
    ]
    valid_stamps_ns = []
    for message in invalid_messages * 3:
        camera.publish(message)
        valid_stamps_ns.append(camera.publish(face_image))
    camera.wait_for_result(eyes, valid_stamps_ns[-1])
    assert get_stamps_ns(eyes) == valid_stamps_ns
    probe.wait_until(lambda: node.get_diagnostics().get("frames_failed") == 15)
    assert node.log.count(f"Bad frame on {probe.namespace}/image: ") == len(invalid_messages)
    assert "rainbow" in node.log
    assert "rainbow" in node.get_diagnostics()["last_error"]

    # The subscription follows the topic's new type.
    camera.close()
    camera = probe.create_camera("image", KEEP_ALL, CompressedImage)
    jpeg = cv2.imencode(".jpg", face_image)[1].tobytes()
    eyes = camera.connect(build_compressed_image(jpeg))
    for data in (b"", jpeg[:50], build_oversized_png()):
        camera.publish(build_compressed_image(data))
    camera.wait_for_result(eyes, camera.publish(build_compressed_image(jpeg)))
    assert len(eyes) == 1
    probe.wait_until(lambda: node.get_diagnostics()["frames_failed"] == 18)
    assert "30000" in node.get_diagnostics()["last_error"]


def test_irregular_stamps_give_results_no_event_and_a_diagnostic(start_node, probe, face_image, add_noise):
    node, camera = start_node(lossless=True), probe.create_camera(qos=KEEP_ALL)
    events = probe.subscribe(EyeEvent, "eyes/events")
    eyes = camera.connect(face_image)
    now_ns, sent_stamps_ns = camera.stamp_ns, []
    for offset_s in (0, -20, -365 * 86400, 5, 3600):
        camera.stamp_ns = now_ns + offset_s * 10**9
        sent_stamps_ns += [camera.publish(add_noise(face_image)) for _ in range(8)]
    for stamp_ns in (camera.stamp_ns, 0, -5 * 10**9):
        sent_stamps_ns += [camera.publish(add_noise(face_image), stamp_ns) for _ in range(8)]
    probe.wait_until(lambda: len(eyes) == len(sent_stamps_ns))
    assert get_stamps_ns(eyes) == sent_stamps_ns
    assert all(message.faces for message in eyes[7::8])

    probe.wait_until(
        lambda: node.get_diagnostics().get("time_source") == "receive_time",
        on_tick=lambda: camera.publish(add_noise(face_image), 0),
    )
    assert node.get_diagnostics()["level"] == WARN
    assert "receive time" in node.get_diagnostics()["message"]
    assert [event for event in events if event.kind != EyeEvent.EYE_CONTACT] == []


def test_a_backlog_is_skipped_unless_lossless(start_node, probe, face_image, program):
    node, camera = start_node(program=program), probe.create_camera(qos=KEEP_ALL)
    image = face_image[:60, :60].copy()

    def publish_burst(frame_count):
        """Publish while the node is suspended. Return the stamps sent and received, and the dropped count."""
        eyes = camera.connect(image)
        previous = node.get_diagnostics()
        probe.wait_until(
            lambda: node.get_diagnostics() != previous and node.get_diagnostics()["input_rate_hz"] == 0
        )
        before = node.get_diagnostics()
        node.process.send_signal(signal.SIGSTOP)
        sent = [camera.publish(image) for _ in range(frame_count)]
        node.process.send_signal(signal.SIGCONT)
        camera.wait_for_result(eyes, sent[-1])
        expected_count = before["frames_processed"] + len(eyes)
        probe.wait_until(lambda: node.get_diagnostics()["frames_processed"] == expected_count)
        return sent, get_stamps_ns(eyes), node.get_diagnostics()["frames_dropped"] - before["frames_dropped"]

    # Without sequence numbers, images that overflow the middleware's queue of 5 cannot be counted.
    sent, received, dropped_count = publish_burst(5 if program[0] == "-c" else 100)
    assert received == sorted(received)
    assert dropped_count == len(sent) - len(received) > 0

    assert node.set_parameters(lossless=True).successful
    sent, received, dropped_count = publish_burst(100)
    assert received == sent
    assert dropped_count == 0


def test_a_stalled_subscriber_does_not_stall_the_node(start_node, probe, face_image, tmp_path):
    start_node(lossless=True)
    camera = probe.create_camera(qos=KEEP_ALL)
    command = [sys.executable, "-c", STALLED_SUBSCRIBER, probe.namespace]
    with subprocess.Popen(command, cwd=tmp_path) as subscriber:
        try:
            process = psutil.Process(subscriber.pid)
            camera.publish_until(face_image, lambda: process.status() == psutil.STATUS_STOPPED)
            eyes = camera.connect(face_image)
            # More frames than the history of `eyes` holds.
            for _ in range(450):
                camera.wait_for_result(eyes, camera.publish(face_image[:40, :40].copy()))
        finally:
            subscriber.kill()
    assert len(eyes) == 450


def test_diagnostics_give_the_cause_of_missing_images(start_node, probe):
    node = start_node(no_image_warning_s=1)
    other_camera = probe.create_camera("a_camera/image_raw")

    def wait_for_warning(expected_text):
        probe.wait_until(lambda: expected_text in node.get_diagnostics()["message"])
        assert node.get_diagnostics()["level"] == WARN
        assert f"{probe.namespace}/image: " in node.get_diagnostics()["message"]
        assert expected_text in node.log

    wait_for_warning(other_camera.publisher.topic_name)
    for expected_text, options in (
        ("std_msgs/msg/String", {"message_type": String}),
        ("reliable publisher", {}),
    ):
        camera = probe.create_camera(**options)
        wait_for_warning(expected_text)
        camera.close()
    probe.create_camera(qos=qos_profile_sensor_data)
    wait_for_warning("fastdds_large_images.xml")
    assert node.set_parameters(image_reliability="reliable").successful
    wait_for_warning("image_reliability")


def test_diagnostics_give_statistics_and_report_a_camera_fault(start_node, probe, face_image, add_noise):
    node, camera = start_node(driver_monitoring=False), probe.create_camera()
    camera.stamp_ns -= 100 * 10**9
    camera.publish_until(
        lambda: add_noise(face_image),
        lambda: node.get_diagnostics()["message"] == "OK" and node.get_diagnostics()["faces"],
    )
    report = node.get_diagnostics()
    assert (report["picture"], report["depth"], report["time_source"]) == ("ok", "unused", "stamps")
    assert report["input_rate_hz"] > 0
    assert 0 < report["processing_mean_ms"] <= report["processing_max_ms"]
    assert 90_000 < report["frame_age_mean_ms"] < 220_000

    for status, image in (
        ("black", lambda: add_noise(face_image // 64)),
        ("blinded", lambda: add_noise(face_image | 240)),
        ("frozen", face_image),
    ):
        camera.publish_until(image, lambda status=status: node.get_diagnostics()["picture"] == status)
        assert node.get_diagnostics()["level"] == WARN
        assert status in node.get_diagnostics()["message"]
