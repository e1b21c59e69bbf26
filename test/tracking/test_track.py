"""What a track reports: gaze, the nose and mouth, and the end of a face that is no longer credible."""

import math

import cv2
import numpy as np
import pytest

from eye_detection_ros import Config, EyeDetector

FRAME_NS = 33_333_333
# Model-labelled in the portrait, and accurate to about 3 px.
NOSE_TIP = (224, 126)
RIGHT_MOUTH_CORNER = (201, 140)
LEFT_MOUTH_CORNER = (245, 142)


def track_frames(images, config=None):
    detector = EyeDetector(config)
    return [detector.track(image, index * FRAME_NS) for index, image in enumerate(images)]


@pytest.mark.parametrize("mirrored", [False, True])
def test_the_nose_and_mouth_follow_the_face_and_keep_the_subjects_sides(portrait, mirrored):
    images = [np.roll(portrait, 2 * index, axis=1) for index in range(3)]
    (face,) = track_frames(
        [cv2.flip(image, 1) if mirrored else image for image in images], Config(mirrored=mirrored)
    )[-1]
    for point, (x, y) in (
        (face.nose_tip, NOSE_TIP),
        (face.right_mouth_corner, RIGHT_MOUTH_CORNER),
        (face.left_mouth_corner, LEFT_MOUTH_CORNER),
    ):
        assert math.dist(point, (511 - x - 4 if mirrored else x + 4, y)) < 6


def test_a_look_into_the_lens_has_a_gaze_near_zero_in_stills_and_streams(portrait):
    for (face,) in (EyeDetector().detect(portrait), track_frames([portrait] * 3)[-1]):
        assert math.degrees(math.hypot(*face.gaze)) < 8


@pytest.mark.parametrize(("roll_deg", "direction"), [(0, 1), (90, 1j), (180, -1)])
def test_irises_moved_to_the_faces_left_side_turn_the_gaze_with_the_roll(
    portrait, portrait_eyes, roll_deg, direction
):
    image = portrait.copy()
    for x, y in np.rint(portrait_eyes).astype(int).tolist():
        image[y - 2 : y + 3, x - 9 : x + 6] = portrait[y - 2 : y + 3, x - 6 : x + 9]
    detector = EyeDetector(Config(rotation_deg=-roll_deg % 360))
    before, after = (
        complex(*detector.detect(np.ascontiguousarray(np.rot90(each, -roll_deg // 90)))[0].gaze)
        for each in (portrait, image)
    )
    # 3 px are 0.07 IOD, or about 20 degrees of eyeball rotation.
    change_rad = (after - before) / direction
    assert 10 < math.degrees(change_rad.real) < 30
    assert abs(math.degrees(change_rad.imag)) < 7


def test_a_track_ends_on_frames_of_noise(portrait):
    generator = np.random.default_rng(0)
    noise = [generator.normal(20, 6, portrait.shape).clip(0, 255).astype(np.uint8) for _ in range(10)]
    assert [len(faces) for faces in track_frames([portrait] * 3 + noise)] == [1] * 3 + [0] * 10


def test_a_track_below_min_face_confidence_is_reported_for_one_second_at_most(portrait):
    occluded = portrait.copy()
    occluded[88:114, 180:270] = 128
    detector = EyeDetector()
    (visible_face,) = detector.track(portrait, 0)
    (occluded_face,) = detector.track(occluded, FRAME_NS)
    (retracked_face,) = track_frames([portrait] * 2, Config(align_interval_s=0.0))[-1]
    threshold = (occluded_face.confidence + min(visible_face.confidence, retracked_face.confidence)) / 2
    results = track_frames([portrait] * 3 + [occluded] * 40, Config(min_face_confidence=threshold))
    confidences = [face.confidence for faces in results for face in faces if face.id == 1]
    assert all(results[:20])
    assert 17 <= sum(confidence < threshold for confidence in confidences[:38]) <= 34
