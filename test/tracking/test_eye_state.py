"""Eye state: the gate, the eye-pair classifier and its cache, and unreadable eyes."""

import math

import cv2
import numpy as np
import pytest

from eye_detection_ros import Config, EyeDetector
from eye_detection_ros.detection.eye_state import EyeStateCache, combine_state_logits, is_uncertain
from eye_detection_ros.detection.factory import DetectorComponents
from eye_detection_ros.detection.networks.eye_landmarks import EyePrediction
from eye_detection_ros.detection.networks.eye_pair import EyePairPrediction
from eye_detection_ros.detection.postprocessing import build_face
from eye_detection_ros.imaging.frame import Frame

FRAME_NS = 33_333_333


def draw_closed_eyes(portrait, centers):
    image = portrait.copy()
    for x, y in np.rint(centers).astype(int).reshape(-1, 2).tolist():
        skin = portrait[y + 12 : y + 16, x - 4 : x + 4].mean((0, 1)) * 0.85
        cv2.ellipse(image, (x, y), (11, 5), 3, 0, 360, skin.tolist(), -1, cv2.LINE_AA)
        cv2.ellipse(image, (x, y), (9, 3), 3, 0, 180, (40, 40, 50), 1, cv2.LINE_AA)
    return cv2.GaussianBlur(image, None, 0.7)


def create_eyes(closed_logits, hidden_logits=(-9, -9)):
    return [
        EyePrediction(*[0j] * 6, 0.01, closed, hidden, (0, 0, 0, 0))
        for closed, hidden in zip(closed_logits, hidden_logits, strict=True)
    ]


def get_states(face):
    return [face.right_eye.state, face.left_eye.state]


@pytest.mark.parametrize("closed_sides", [(), (0,), (1,), (0, 1)], ids=["neither", "right", "left", "both"])
@pytest.mark.parametrize("mirrored", [False, True])
def test_only_the_closed_eye_is_closed_in_stills_and_in_streams(
    portrait, portrait_eyes, closed_sides, mirrored
):
    image = draw_closed_eyes(portrait, [portrait_eyes[side] for side in closed_sides])
    image = cv2.flip(image, 1) if mirrored else image
    detector = EyeDetector(Config(mirrored=mirrored))
    tracked = [detector.track(image, index * FRAME_NS) for index in range(3)]
    for (face,) in (detector.detect(image), tracked[-1]):
        assert get_states(face) == ["closed" if side in closed_sides else "open" for side in range(2)]


@pytest.mark.parametrize(("pitch_deg", "expected"), [(-40, "hidden"), (-30, "closed")])
def test_a_closed_eye_is_hidden_beyond_max_bow_deg(portrait, pitch_deg, expected):
    components, frame = DetectorComponents(Config(max_bow_deg=35.0)), Frame.from_array(portrait)
    (detection,) = components.face_search.find_faces(frame)
    detection = detection._replace(
        alignment=detection.alignment._replace(pitch_rad=math.radians(pitch_deg)),
        pair_prediction=EyePairPrediction(30.0, -20.0, -20.0, -20.0),
    )
    assert get_states(build_face(1, detection, frame, components)) == [expected, "open"]


@pytest.mark.parametrize(
    ("eye_closed", "pair_closed", "hidden", "expected_closed"),
    [
        ((-1, -1), (4, 4), (-9, -9), (True, True)),
        ((2, 2), (-4, -4), (-9, -9), (False, False)),
        ((-2, 6), (0, 5), (-9, -9), (True, True)),
        ((-6, 2), (-5, 0), (-9, -9), (False, False)),
        ((-8, 3), (-9, 6), (-9, -9), (False, True)),
        ((-8, 2), (-9, 0), (9, -9), (False, True)),
    ],
    ids=[
        "classifier closes",
        "classifier opens",
        "weak evidence of one open eye",
        "weak evidence of a wink",
        "strong evidence of a wink",
        "a hidden eye is no evidence",
    ],
)
@pytest.mark.parametrize("order", [1, -1])
def test_both_eyes_share_a_state_unless_a_wink_is_clear(
    eye_closed, pair_closed, hidden, expected_closed, order
):
    eyes = create_eyes(eye_closed[::order], hidden[::order])
    logits = combine_state_logits(eyes, EyePairPrediction(*pair_closed[::order], *hidden[::order]))
    assert (logits[0] > 0, logits[1] > 0) == expected_closed[::order]


def test_the_combined_logits_are_continuous_in_the_classifiers():
    eyes = create_eyes((0, 0))
    logits = [
        combine_state_logits(eyes, EyePairPrediction(logit, -2, -9, -9)) for logit in np.arange(-15, 15, 0.02)
    ]
    assert np.abs(np.diff(logits, axis=0)).max() <= 0.02


@pytest.mark.parametrize(
    ("closed", "hidden", "expected"),
    [
        ((-6, -6), (-6, -6), False),
        ((6, 6), (-6, -6), False),
        ((0, 0), (6, 6), False),
        ((-6, -1), (-6, -6), True),
        ((-6, -6), (-6, 1), True),
        ((6, -6), (-6, -6), True),
    ],
    ids=["open", "closed", "hidden", "narrow", "partly hidden", "wink"],
)
def test_the_classifier_runs_only_for_uncertain_eyes_and_winks(closed, hidden, expected):
    assert is_uncertain(create_eyes(closed, hidden)) == expected


class CountingClassifier:
    def __init__(self):
        self.call_count = 0

    def predict(self, *_arguments):
        self.call_count += 1
        return EyePairPrediction(self.call_count, 0, -3, -3)


@pytest.mark.parametrize(
    ("time_s", "closed_logit", "expected_call"),
    [(0.3, 0.5, 1), (0.5, 0.0, 2), (0.03, 2.0, 2)],
    ids=["unchanged", "expired", "changed"],
)
def test_a_cached_prediction_is_reused_until_it_expires_or_the_eyes_change(
    time_s, closed_logit, expected_call
):
    cache, classifier = EyeStateCache(), CountingClassifier()
    assert cache.classify_eye_pair(None, classifier, create_eyes((0, 0)), 1, 0).left_closed == 1
    eyes = create_eyes((closed_logit, 0))
    assert (
        cache.classify_eye_pair(None, classifier, eyes, 1, round(time_s * 1e9)).left_closed == expected_call
    )


def test_an_uncertain_eye_that_was_often_hidden_stays_hidden():
    cache, eyes = EyeStateCache(), create_eyes((0, 0), (-3, -3))
    cache.classify_eye_pair(None, CountingClassifier(), create_eyes((0, 0), (0, -9)), 1, 0)
    prediction = cache.classify_eye_pair(None, CountingClassifier(), eyes, 1, FRAME_NS)
    _, _, left_hidden, right_hidden = combine_state_logits(eyes, prediction)
    assert left_hidden > 0 > right_hidden


@pytest.mark.parametrize(
    ("closed_sides", "gain", "blur_px", "wrong_state"),
    [((), 1.0, 2.3, "closed"), ((0, 1), 0.04, 0.3, "open")],
    ids=["blurred", "dark"],
)
def test_an_unreadable_eye_is_never_given_the_wrong_state(
    portrait, portrait_eyes, closed_sides, gain, blur_px, wrong_state
):
    image = cv2.cvtColor(
        draw_closed_eyes(portrait, [portrait_eyes[side] for side in closed_sides]), cv2.COLOR_BGR2GRAY
    )
    degraded, detector = gain * cv2.GaussianBlur(image, None, blur_px), EyeDetector()
    generator, states = np.random.default_rng(0), []
    detector.track(image, 0)
    for index in range(1, 25):
        noisy = (degraded + generator.normal(0, 4, image.shape)).clip(0, 255).astype(np.uint8)
        states += [state for face in detector.track(noisy, index * FRAME_NS) for state in get_states(face)]
    assert "hidden" in states
    assert wrong_state not in states
