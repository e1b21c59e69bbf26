"""The REP 155 topics, with the node as a process."""

from dataclasses import replace
from importlib.util import find_spec

import cv2
import numpy as np
import pytest
from sensor_msgs.msg import Image
from std_msgs.msg import Header

from eye_detection_ros import EyeDetector, EyeState, Point
from eye_detection_ros.imaging.frame import Frame

pytestmark = pytest.mark.slow

EYE_INDICES = {*range(36, 48), 68, 69}


def to_array(image):
    assert image.encoding == "bgr8"
    return np.array(image.data).reshape(128, 128, 3)


def test_the_topics_follow_a_face_and_its_id_is_not_reused_after_a_restart(
    robot_messages, start_node, probe, portrait, portrait_eyes
):
    from hri_msgs.msg import FacialLandmarks, IdsList, NormalizedRegionOfInterest2D

    node = start_node(environment=robot_messages, face_name_prefix="front")
    assert node.set_parameters(ros4hri=True).successful
    lists, camera = probe.subscribe(IdsList, "/humans/faces/tracked"), probe.create_camera()
    (name,) = camera.publish_until(portrait, until=lambda: lists and lists[-1].ids)
    received = {"roi": [], "landmarks": [], "cropped": [], "aligned": []}
    for topic, message_type in zip(
        received, (NormalizedRegionOfInterest2D, FacialLandmarks, Image, Image), strict=True
    ):
        probe.node.create_subscription(
            message_type, f"/humans/faces/{name}/{topic}", received[topic].append, 1
        )
    camera.publish_until(portrait, until=lambda: all(received.values()))
    roi, landmarks, cropped, aligned = (messages[-1] for messages in received.values())

    points = np.array([(point.x, point.y, point.c) for point in landmarks.landmarks])
    assert set(np.flatnonzero(points[:, 2])) >= EYE_INDICES
    assert points[68:, :2] * 512 - 0.5 == pytest.approx(np.array(portrait_eyes), abs=5)
    for start in (36, 42):
        x, y, _ = points[start : start + 6].T
        assert x[0] < x[1] < x[2] < x[3] > x[4] > x[5] > x[0]
        assert y[1] < y[5]
        assert y[2] < y[4]
    left, top, right, bottom = (round(512 * edge) for edge in (roi.xmin, roi.ymin, roi.xmax, roi.ymax))
    assert all(left < x < right and top < y < bottom for x, y in portrait_eyes)
    expected = cv2.resize(portrait[top:bottom, left:right], (128, 128))
    assert cv2.absdiff(to_array(cropped), expected).mean() < 12
    assert to_array(aligned).any()

    camera.publish_until(np.zeros_like(portrait), until=lambda: not lists[-1].ids)
    probe.wait_until(lambda: not probe.node.count_publishers(f"/humans/faces/{name}/roi"))

    assert all(map(node.change_state, ("deactivate", "cleanup", "configure", "activate")))
    (new_name,) = camera.publish_until(portrait, until=lambda: lists[-1].ids)
    assert name.startswith("front_")
    assert new_name != name


def test_several_cameras_share_one_list(robot_messages, start_node, probe, portrait):
    from hri_msgs.msg import IdsList

    front_node, _ = (
        start_node("-r", f"__node:={name}", environment=robot_messages, ros4hri=True, face_name_prefix=name)
        for name in ("front", "rear")
    )
    lists, camera = probe.subscribe(IdsList, "/humans/faces/tracked"), probe.create_camera()

    def has_stable_prefixes(*prefixes):
        latest = [sorted(name.partition("_")[0] for name in message.ids) for message in lists[-10:]]
        return latest == [list(prefixes)] * 10

    camera.publish_until(portrait, until=lambda: has_stable_prefixes("front", "rear"))
    assert front_node.stop() == 0
    camera.publish_until(portrait, until=lambda: has_stable_prefixes("rear"))


@pytest.mark.skipif(bool(find_spec("hri_msgs")), reason="hri_msgs is installed")
def test_ros4hri_is_rejected_without_hri_msgs(start_node):
    result = start_node().set_parameters(ros4hri=True)
    assert not result.successful
    assert "hri_msgs" in result.reason


def test_the_nose_and_mouth_have_their_indices_and_a_hidden_eye_has_none(robot_messages, portrait):
    from eye_detection_ros.node.ros4hri import build_landmarks

    (face,) = EyeDetector().detect(portrait)
    points = {
        "nose_tip": Point(223, 127),
        "right_mouth_corner": Point(200, 143),
        "left_mouth_corner": Point(244, 146),
    }
    face = replace(face, left_eye=replace(face.left_eye, state=EyeState.HIDDEN), **points)
    landmarks = build_landmarks(Header(), face, Frame.from_array(portrait)).landmarks

    assert [index for index, point in enumerate(landmarks) if point.c] == [30, *range(36, 42), 48, 54, 68]
    for index, expected in zip((30, 48, 54), points.values(), strict=True):
        assert (landmarks[index].x * 512 - 0.5, landmarks[index].y * 512 - 0.5) == pytest.approx(expected)


def test_an_aligned_image_has_level_eyes_at_fixed_positions(robot_messages, portrait):
    from eye_detection_ros.node.ros4hri import build_aligned_image

    rotated = cv2.warpAffine(portrait, cv2.getRotationMatrix2D((224, 115), 25, 1.5), (512, 512))
    (face,) = EyeDetector().detect(rotated)
    (aligned,) = EyeDetector().detect(
        to_array(build_aligned_image(Header(), face, Frame.from_array(rotated)))
    )

    assert (*aligned.right_eye.center, *aligned.left_eye.center) == pytest.approx((40.5, 48, 86.5, 48), abs=2)
