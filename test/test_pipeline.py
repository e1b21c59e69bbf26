import math

import cv2
import numpy as np
import pytest

from eye_detection_ros import Config
from eye_detection_ros.geometry import Camera, compute_head_orientation
from eye_detection_ros.geometry.camera import Pinhole
from eye_detection_ros.pipeline import Pipeline
from eye_detection_ros.recordings import Selection, find_recordings

FRAME_NS = 33_333_333
YEAR_NS = 365 * 86400 * 10**9
CAMERA = Camera(512, 512, Pinhole(600, 600, 255.5, 255.5), rectified=Pinhole(1200, 1200, 255.5, 255.5))


def add_noise(image, frame_count):
    """Return `frame_count` frames of a still scene from a live camera."""
    noise = np.random.default_rng(0).normal(0, 2, (3, *image.shape))
    variants = np.clip(image + noise, 0, 255).astype(np.uint8)
    return [variants[index % len(variants)] for index in range(frame_count)]


def process_frames(pipeline, images, camera=None, *, start_ns=YEAR_NS, step_ns=FRAME_NS):
    return [pipeline.process(image, start_ns + index * step_ns, camera) for index, image in enumerate(images)]


def get_driver_events(results):
    return [event for result in results for event in result.events if event.kind != "eye_contact"]


@pytest.fixture(scope="module")
def gray_portrait(portrait):
    return cv2.cvtColor(portrait, cv2.COLOR_BGR2GRAY)


@pytest.mark.parametrize(
    ("parameters", "depth_in_focal_lengths"),
    [({}, 0.063), ({"image_rectified": True}, 0.126), ({"eye_distance_m": 0.05}, 0.05)],
)
def test_a_calibration_gives_3d_positions(portrait, portrait_eyes, parameters, depth_in_focal_lengths):
    eye = process_frames(Pipeline(Config(**parameters)), [portrait] * 12, CAMERA)[-1].faces[0].right_eye
    expected_m = 600 * depth_in_focal_lengths / math.dist(*portrait_eyes)
    assert eye.position_m.z == pytest.approx(expected_m, rel=0.15)
    assert eye.ray.x / eye.ray.y == pytest.approx((eye.center.x - 255.5) / (eye.center.y - 255.5))


@pytest.mark.parametrize("camera", [None, Camera(640, 480, CAMERA.raw)], ids=["none", "for another size"])
def test_without_a_matching_calibration_only_3d_is_unknown(portrait, portrait_eyes, camera):
    eye = process_frames(Pipeline(), [portrait] * 12, camera)[-1].faces[0].right_eye
    assert math.dist(eye.center, portrait_eyes[0]) < 5
    assert all(map(math.isnan, (*eye.ray, *eye.position_m)))


def test_a_rotated_camera_gives_the_head_in_its_own_frame(portrait):
    """After a counterclockwise rotation, the top of the head points to the image's left."""
    rotated = np.ascontiguousarray(np.rot90(portrait))
    face = process_frames(Pipeline(Config(rotation_deg=90)), [rotated] * 12, CAMERA)[-1].faces[0]
    x, y, z, w = compute_head_orientation(face)
    assert 2 * (x * z + w * y) < -0.8
    eye_offset_m = np.subtract(face.left_eye.position_m, face.right_eye.position_m)
    assert eye_offset_m[1] == pytest.approx(-0.063, abs=0.005)


@pytest.mark.parametrize(
    ("start_ns", "step_ns", "visibility"),
    [
        (0, FRAME_NS, "visible"),
        (YEAR_NS, FRAME_NS, "visible"),
        (YEAR_NS + 30 * 10**9, FRAME_NS, "visible"),
        (2 * YEAR_NS, FRAME_NS, "visible"),
        (0, 0, "bad_stamps"),
        (YEAR_NS, -FRAME_NS, "bad_stamps"),
    ],
    ids=["a year back", "looping", "long gap", "a year ahead", "zero", "decreasing"],
)
def test_irregular_stamps_neither_stop_the_faces_nor_cause_events(
    gray_portrait, start_ns, step_ns, visibility
):
    pipeline, images = Pipeline(), add_noise(gray_portrait, 12)
    process_frames(pipeline, images)
    results = process_frames(pipeline, images, start_ns=start_ns, step_ns=step_ns)
    assert [result.stamp_ns for result in results] == [start_ns + index * step_ns for index in range(12)]
    assert all(result.faces for result in results)
    assert not get_driver_events(results)
    assert results[-1].driver_state.visibility == visibility
    assert pipeline.driver_state(0, 0).visibility == visibility


def test_a_frozen_camera_is_unavailable_until_the_images_change(gray_portrait):
    images = add_noise(gray_portrait, 10) + [gray_portrait] * 40 + add_noise(gray_portrait, 20)
    results = process_frames(Pipeline(), images, step_ns=10**8)
    summaries = [(each.image_status, each.driver_state.visibility, each.warning.level) for each in results]
    assert set(summaries[:10] + summaries[63:]) == {("ok", "visible", "none")}
    assert set(summaries[33:50]) == {("frozen", "frozen", "unavailable")}


@pytest.mark.parametrize(("level", "status"), [(6, "black"), (253, "blinded")])
def test_a_covered_or_blinded_lens_is_blocked(gray_portrait, level, status):
    images = add_noise(gray_portrait, 10) + add_noise(np.full((512, 512), level), 15)
    result = process_frames(Pipeline(), images)[-1]
    assert (result.image_status, result.driver_state.visibility) == (status, "blocked")
    assert result.warning[:2] == ("unavailable", "blocked")


@pytest.mark.parametrize("unlit_parity", [0, 1])
@pytest.mark.parametrize("ambient_gain", [0, 0.2])
def test_the_unlit_frames_of_a_pulsed_illuminator_give_no_face(gray_portrait, unlit_parity, ambient_gain):
    images = add_noise(gray_portrait, 60)
    images[unlit_parity::2] = add_noise(4 + ambient_gain * gray_portrait, 30)
    # With ambient light, the pattern is recognized at its second period.
    results = process_frames(Pipeline(), images)[6:]
    assert [bool(result.faces) for result in results] == [index % 2 != unlit_parity for index in range(54)]
    assert {(each.image_status, each.driver_state.visibility, each.warning.level) for each in results} == {
        ("ok", "visible", "none")
    }
    assert not get_driver_events(results)


def test_a_driver_replaces_a_poster_that_was_alone_in_view(gray_portrait):
    head = gray_portrait[:240, 120:330]
    poster_only = np.full((480, 640), 110, np.uint8)
    poster_only[20:260, :210] = head
    both = poster_only.copy()
    both[90:450, 220:535] = cv2.resize(head, (315, 360))
    results = process_frames(Pipeline(), add_noise(poster_only, 30) + add_noise(both, 60), step_ns=10**8)
    poster, driver = results[29].faces[0], results[-1].faces[0]
    assert poster.box.center.x < 210 < driver.box.center.x
    assert (results[29].driver_state.face_id, results[-1].driver_state.face_id) == (poster.id, driver.id)


def read_events(path):
    pipeline = Pipeline()
    (recording,) = find_recordings([str(path)])
    frames = recording.play(pipeline.config, Selection())
    return get_driver_events(pipeline.process(frame.frame, frame.stamp_ns) for frame in frames)


def test_the_one_blink_of_a_talking_face_is_detected(data_dir):
    (event,) = read_events(data_dir / "test/video/grid_brbk7n.mpg")
    assert event.kind == "blink"
    assert event.start_ns / 1e9 == pytest.approx(21 / 25, abs=0.1)


@pytest.mark.slow
def test_a_hand_over_closed_eyes_does_not_split_the_closure(data_dir):
    events = read_events(data_dir / "test/video/long_closure.mp4")
    (sleep,) = [event for event in events if event.kind == "sleep" and not event.ongoing]
    assert sleep.start_ns / 1e9 < 1
    assert (sleep.start_ns + sleep.duration_ns) / 1e9 == pytest.approx(140 / 24, abs=0.3)
