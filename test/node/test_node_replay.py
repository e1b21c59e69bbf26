"""A bag gives the same results through the live node as through `eye-detect run`."""

import json
import subprocess
import sys

import cv2
import numpy as np
import pytest
from geometry_msgs.msg import TwistStamped
from nav_msgs.msg import Odometry
from rclpy.qos import HistoryPolicy, QoSProfile
from rclpy.serialization import serialize_message
from rosbags.rosbag2 import Writer
from rosbags.typesys import Stores, get_typestore

from eye_detection_ros import Config
from eye_detection_ros.messages import faces_from_message
from eye_detection_ros.msg import DriverWarning, EyeEvent, FaceArray
from eye_detection_ros.node.subscriptions import ImageQueue

KEEP_ALL = QoSProfile(history=HistoryPolicy.KEEP_ALL, depth=1)
START_NS = 1_700_000_000 * 10**9
RATE_HZ = 10
# Fast DDS holds at most this many samples in a keep-all history.
FAST_DDS_MAX_SAMPLES = 5000


def to_ns(time_message):
    return time_message.sec * 10**9 + time_message.nanosec


def set_stamp(message, frame_index):
    stamp = message.header.stamp
    stamp.sec, stamp.nanosec = divmod(START_NS + frame_index * 10**9 // RATE_HZ, 10**9)
    return message


def run_wait_program(probe, *arguments):
    command = [sys.executable, "-m", "eye_detection_ros.node.wait", *arguments]
    command.append(f"{probe.namespace}/eye_detector")
    return subprocess.run(command, capture_output=True, text=True, timeout=120, check=False)


def replay_messages(directory, messages, parameters):
    """Write (topic, message) pairs to a bag, run it through the CLI, and return the JSON Lines records."""
    with Writer(directory / "bag", version=8) as bag:
        connections, typestore = {}, get_typestore(Stores.ROS2_JAZZY)
        for topic, message in messages:
            if topic not in connections:
                type_name = f"{type(message).__module__.partition('.')[0]}/msg/{type(message).__name__}"
                connections[topic] = bag.add_connection(f"/{topic}", type_name, typestore=typestore)
            bag.write(connections[topic], to_ns(message.header.stamp), serialize_message(message))
    command = ["eye-detect", "run", "bag", "--output", "eyes.jsonl"]
    command += [f"--set={name}={json.dumps(value)}" for name, value in parameters.items()]
    subprocess.run(command, cwd=directory, check=True)
    return [json.loads(line) for line in (directory / "eyes.jsonl").read_text().splitlines()]


def test_a_bag_gives_the_same_eyes_live_as_in_a_replay(start_node, probe, portrait, tmp_path):
    start_node(lossless=True, use_sim_time=True)
    eyes, player = probe.subscribe(FaceArray, "eyes"), probe.create_camera(qos=KEEP_ALL)
    images = []
    # The face moves, leaves and returns.
    for index in range(60):
        shift = np.array([[1, 0, 1.3 * index - 100], [0, 1, 0.4 * index]])
        pixels = cv2.warpAffine(portrait * (not 25 <= index < 35), shift, (320, 240))
        images.append(set_stamp(player.build_message(pixels), index))

    # This is the sequence of launch/replay.launch.py, at the highest rate.
    assert run_wait_program(probe, "ready").returncode == 0
    for image in images:
        player.publisher.publish(image)
    probe.wait_until(lambda: len(eyes) == len(images))
    assert "60 processed, 0 dropped, 0 failed" in run_wait_program(probe, "idle").stdout

    records = replay_messages(tmp_path, [("image", image) for image in images], {})
    assert 30 < sum(bool(record["faces"]) for record in records) <= 50
    for message, record in zip(eyes, records, strict=True):
        assert to_ns(message.header.stamp) == record["stamp_ns"]
        for live, replayed in zip(faces_from_message(message), record["faces"], strict=True):
            assert live.id == replayed["id"]
            for side in ("right_eye", "left_eye"):
                eye, expected = getattr(live, side), replayed[side]
                assert eye.state == expected["state"]
                # JSON Lines rounds its numbers.
                assert eye.center == pytest.approx(expected["center"], abs=0.006)
                assert eye.region == pytest.approx(expected["region"], abs=0.006)
                assert eye.confidence == pytest.approx(expected["confidence"], abs=0.006)


@pytest.fixture
def views(face_image, portrait_eyes):
    """The driver's open eyes, closed eyes, and the cabin without the driver."""
    closed = face_image.copy()
    for x, y in np.rint(np.subtract(portrait_eyes, (120, 20))).astype(int).tolist():
        skin_level = 0.85 * face_image[y + 12 : y + 16, x - 4 : x + 4].mean()
        cv2.ellipse(closed, (x, y), (11, 5), 3, 0, 360, skin_level, -1, cv2.LINE_AA)
        cv2.ellipse(closed, (x, y), (9, 3), 3, 0, 180, 43, 1, cv2.LINE_AA)
    images = {"open": face_image, "closed": closed, "empty": np.full_like(face_image, 120)}
    return {name: cv2.GaussianBlur(image, None, 0.7) for name, image in images.items()}


LOOKING_AWAY = {"forward_known": True, "forward_yaw_deg": 80.0}


# A segment is (view, duration in seconds, speed in m/s). `frozen` repeats the previous image exactly.
@pytest.mark.parametrize(
    ("parameters", "speed_class", "segments", "expected_alarms"),
    [
        pytest.param(
            {},
            TwistStamped,
            [("open", 4, 20), ("closed", 0.4, 20), ("empty", 3.2, 20)],
            [("microsleep", 5), ("sleep", 7)],
            id="the eyes close and the driver sinks out of view",
        ),
        pytest.param(
            {},
            TwistStamped,
            [("open", 4, 20), ("closed", 0.2, 20), ("frozen", 7, 20), ("open", 2, 20)],
            [],
            id="the camera freezes during a blink",
        ),
        pytest.param(
            LOOKING_AWAY,
            TwistStamped,
            [("open", 5, 20), ("empty", 3, 20)],
            [("long_glance", 3.5), ("unresponsive", 6.5)],
            id="a look away ends with the face leaving the view",
        ),
        pytest.param(
            LOOKING_AWAY,
            Odometry,
            [("open", 7, 1), ("open", 4, 20)],
            [("long_glance", 10)],
            id="a look away alarms only at speed",
        ),
    ],
)
def test_a_scenario_gives_the_same_events_live_as_in_a_replay(
    start_node, probe, views, add_noise, tmp_path, parameters, speed_class, segments, expected_alarms
):
    start_node(lossless=True, **parameters)
    camera, speed_source = probe.create_camera(qos=KEEP_ALL), probe.create_camera("speed", 10, speed_class)
    messages, pixels = [], None
    for view, duration_s, speed_m_s in segments:
        for _ in range(round(duration_s * RATE_HZ)):
            pixels = pixels if view == "frozen" else add_noise(views[view])
            index, speed = len(messages) // 2, speed_class()
            getattr(speed.twist, "twist", speed.twist).linear.x = float(speed_m_s)
            messages += [
                ("speed", set_stamp(speed, index)),
                ("image", set_stamp(camera.build_message(pixels), index)),
            ]
    records = replay_messages(tmp_path, messages, parameters)
    replayed = [event for record in records for event in record["events"]]

    events, eyes = probe.subscribe(EyeEvent, "eyes/events"), probe.subscribe(FaceArray, "eyes")
    warnings = probe.subscribe(DriverWarning, "eyes/warning")
    camera.wait_for_subscriber()
    speed_source.wait_for_subscriber()
    probe.wait_until(lambda: len(warnings) >= 3)
    for topic, message in messages:
        (camera if topic == "image" else speed_source).publisher.publish(message)
        if topic == "image":
            camera.wait_for_result(eyes, to_ns(message.header.stamp))
    # Deactivation ends the ongoing events, as the end of a recording does.
    assert probe.node_processes[0].change_state("deactivate")
    probe.wait_until(lambda: len(events) >= len(replayed))

    assert [(e.id, e.kind, to_ns(e.start), to_ns(e.duration), e.ongoing) for e in events] == [
        (e["id"], getattr(EyeEvent, e["kind"].upper()), e["start_ns"], e["duration_ns"], e["ongoing"])
        for e in replayed
    ]
    alarms = [
        (event["kind"], (record["stamp_ns"] - START_NS) / 1e9)
        for record in records
        for event in record["events"]
        if event["ongoing"] and event["kind"] != "eye_contact"
    ]
    assert alarms == [(kind, pytest.approx(time_s, abs=0.7)) for kind, time_s in expected_alarms]
    live_causes = {warning.cause for warning in warnings}
    assert all(getattr(DriverWarning, f"CAUSE_{kind.upper()}") in live_causes for kind, _ in alarms)


def test_lossless_mode_holds_a_backlog_beyond_the_middlewares_limit(probe):
    received = []
    camera = probe.create_camera(qos=KEEP_ALL)
    queue = ImageQueue(probe.node, Config(lossless=True), received.extend, lambda _count: None)
    (dispatch_timer,) = probe.node.timers
    # This stands for a pipeline that is much slower than the player.
    dispatch_timer.timer_period_ns = 3600 * 10**9
    camera.wait_for_subscriber()
    message = serialize_message(camera.build_message(np.zeros((1, 1), np.uint8)))
    frame_count = FAST_DDS_MAX_SAMPLES + 200
    for _ in range(frame_count):
        camera.publisher.publish(message)
        probe.executor.spin_once(timeout_sec=1)
    assert len(received) < 200
    dispatch_timer.timer_period_ns = 1
    dispatch_timer.reset()
    probe.wait_until(lambda: len(received) == frame_count)
    assert not any(image.lost_count for image in received)
    queue.destroy()


def test_waiting_for_an_absent_node_fails_with_its_name(probe):
    result = run_wait_program(probe, "ready", "--timeout", "0.1")
    assert result.returncode == 1
    assert f"{probe.namespace}/eye_detector is not ready" in result.stderr
