"""`EyeDetector.track` on streams of the portrait, moved by known offsets."""

import cv2
import numpy as np
import pytest

from eye_detection_ros import Config, EyeDetector, ModelError
from eye_detection_ros.detection.networks.face_proposal import FaceProposalNetwork, Proposal

FRAME_NS = 33_333_333
EMPTY = np.full((360, 640), 90, np.uint8)
PORTRAIT_IOD_PX = 43.2


@pytest.fixture(scope="module")
def head(portrait):
    return cv2.cvtColor(portrait[:260, 120:330], cv2.COLOR_BGR2GRAY)


@pytest.fixture(scope="module")
def render(head):
    def render_heads(*offsets):
        frame = EMPTY.copy()
        for x, y in offsets:
            translation = np.array([[1, 0, x + 120], [0, 1, y]], float)
            cv2.warpAffine(head, translation, (640, 360), frame, cv2.INTER_CUBIC, cv2.BORDER_TRANSPARENT)
        return frame

    return render_heads


def paste_head(frame, head, iod_px, left, top):
    scale = iod_px / PORTRAIT_IOD_PX
    scaled = cv2.resize(head, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
    result = frame.copy()
    result[top : top + scaled.shape[0], left : left + scaled.shape[1]] = scaled
    return result


def track_frames(frames, detector=None, stamps_ns=None):
    detector = detector or EyeDetector()
    return [
        detector.track(frame, stamps_ns[index] if stamps_ns else index * FRAME_NS)
        for index, frame in enumerate(frames)
    ]


def list_ids(results):
    return [[face.id for face in faces] for faces in results]


def test_a_moving_head_is_tracked_without_lag(render, portrait_eyes):
    path = np.array([(60 + 50 * np.sin(i / 6), 20 + 15 * np.sin(i / 4)) for i in range(60)])
    results = track_frames(render(offset) for offset in path)
    assert list_ids(results) == [[1]] * 60
    errors = np.array([faces[0].right_eye.center for faces in results]) - path - portrait_eyes[0]
    assert np.abs(errors).max() < 1.5
    lag_frames = np.polyfit(np.gradient(path[:, 0]), errors[:, 0], 1)[0]
    assert abs(lag_frames) < 0.05


def test_tracking_has_less_jitter_than_detection(render):
    noise = np.random.default_rng(0).normal(0, 4, (70, *EMPTY.shape))
    frames = np.clip(render((0, 0)) + noise, 0, 255).astype(np.uint8)
    detector = EyeDetector()
    tracked = [faces[0].left_eye.center for faces in track_frames(frames)[20:]]
    detected = [detector.detect(frame)[0].left_eye.center for frame in frames[20:]]
    assert np.std(tracked, axis=0).sum() < 0.7 * np.std(detected, axis=0).sum()


@pytest.mark.parametrize("jump", [(13, 0), (26, 0), (-26, 5), (43, 0), (0, 26), (0, -14), (70, 20)])
def test_a_jump_is_followed_in_the_same_frame(render, portrait_eyes, jump):
    offset = np.add((60, 30), jump)
    (face,) = track_frames([render((60, 30))] * 3 + [render(offset)])[-1]
    assert face.id == 1
    assert face.right_eye.center == pytest.approx(offset + portrait_eyes[0], abs=2)


def test_an_id_survives_a_short_loss_but_not_a_long_one(render):
    present = [render((0, 0))] * 7
    ids = list_ids(track_frames(present + [EMPTY] * 15 + present + [EMPTY] * 90 + present))
    assert ids[7:22] == [[]] * 15
    assert (ids[6], ids[28], ids[-1]) == ([1], [1], [2])


def test_a_face_elsewhere_does_not_inherit_a_lost_id(render):
    assert list_ids(track_frames([render((-100, 0))] * 3 + [render((250, 0))] * 7))[-1] == [2]


def test_a_second_face_is_acquired_and_both_keep_their_ids(render):
    results = track_frames([render((-100, 0))] * 5 + [render((-100, 0), (250 - i, 0)) for i in range(45)])
    for faces in results[35:]:
        assert {face.id: face.box.x > 300 for face in faces} == {1: False, 2: True}


@pytest.mark.parametrize("empty_frame_count", [*range(1, 8), 24, 71])
@pytest.mark.parametrize("light_divisor", [1, 8])
def test_a_near_face_is_found_within_200_ms(render, empty_frame_count, light_divisor):
    frames = [EMPTY // light_divisor] * empty_frame_count + [render((0, 0)) // light_divisor] * 6
    assert list_ids(track_frames(frames))[-1] == [1]


@pytest.mark.parametrize("rate_hz", [5, 30])
@pytest.mark.parametrize("tracked_count", [0, 1])
@pytest.mark.parametrize("size", [(720, 1280), (1080, 1920)])
def test_a_face_with_an_iod_of_21_px_is_found_within_2_s(head, size, tracked_count, rate_hz):
    before = np.full(size, 90, np.uint8)
    if tracked_count:
        before = paste_head(before, head, 80, 0, 0)
    frames = [before] + [paste_head(before, head, 21, size[1] - 110, size[0] - 130)] * (2 * rate_hz)
    faces = track_frames(frames, stamps_ns=[index * 10**9 // rate_hz for index in range(len(frames))])[-1]
    assert [face.id for face in faces] == [1, 2][: tracked_count + 1]
    assert faces[-1].box.x > size[1] - 110


def test_a_distant_face_that_returns_to_its_position_is_found_within_200_ms(head):
    empty = np.full((1080, 1920), 90, np.uint8)
    present = paste_head(empty, head, 21, 900, 500)
    assert list_ids(track_frames([present] * 3 + [empty] * 10 + [present] * 6))[-1] == [1]


@pytest.mark.parametrize("lit_parity", [0, 1])
def test_the_search_does_not_lock_onto_the_dark_frames_of_a_pulsed_illuminator(render, lit_parity):
    lit, dark = render((0, 0)), EMPTY // 20
    results = track_frames([EMPTY] + [lit if index % 2 == lit_parity else dark for index in range(40)])
    assert [len(faces) for faces in results[-6:]] == [index % 2 == lit_parity for index in range(6)]


def test_false_proposals_with_higher_logits_do_not_hide_a_face(render, monkeypatch):
    propose = FaceProposalNetwork.propose
    decoys = [Proposal(complex(560, 40 + 50 * row), 20 + 0j, 9.0) for row in range(6)]
    monkeypatch.setattr(FaceProposalNetwork, "propose", lambda *arguments: decoys + propose(*arguments))
    assert len(EyeDetector().detect(render((0, 0)))) == 1
    assert list_ids(track_frames([EMPTY] + [render((0, 0))] * 6))[-1] == [1]


@pytest.mark.parametrize(
    ("empty_frame_count", "frame_count"), [(0, 1), (1, 72)], ids=["first frame", "later"]
)
def test_a_head_rolled_by_90_degrees_is_found_and_tracked(render, empty_frame_count, frame_count):
    rotated = np.rot90(cv2.resize(render((0, 0)), None, fx=1.5, fy=1.5)[:500, 100:600]).copy()
    results = track_frames([np.full_like(rotated, 90)] * empty_frame_count + [rotated] * (frame_count + 5))
    assert list_ids(results)[-6:] == [[1]] * 6


def test_a_face_that_the_first_pass_misses_is_found_by_the_second(render, monkeypatch):
    propose, scans = FaceProposalNetwork.propose, []

    def skip_first_scan(network, frame, scan):
        scans.append(scan)
        return propose(network, frame, scan) if len(scans) > 1 else []

    monkeypatch.setattr(FaceProposalNetwork, "propose", skip_first_scan)
    assert len(EyeDetector().detect(render((0, 0)))) == 1


@pytest.mark.parametrize(
    "stamps_ns", [[0] * 14, list(range(14, 0, -1)), [(i % 2) * 10**18 for i in range(14)]]
)
def test_irregular_stamps_do_not_stop_the_search(render, stamps_ns):
    assert len(track_frames([EMPTY] * 4 + [render((0, 0))] * 10, stamps_ns=stamps_ns)[-1]) == 1


def test_a_change_of_resolution_takes_effect_in_the_same_frame(render, portrait_eyes):
    frame = render((0, 0))
    (face,) = track_frames([frame, frame, cv2.resize(frame, None, fx=2, fy=2)])[-1]
    assert face.left_eye.center == pytest.approx(2 * np.array(portrait_eyes[1]) + 0.5, abs=3)


def test_reconfiguring_keeps_the_track_and_a_failure_changes_nothing(render, tmp_path):
    detector, frames = EyeDetector(), [render((0, 0))] * 2
    track_frames(frames, detector)
    detector.reconfigure(Config(method="vf_svm"))
    with pytest.raises(ModelError):
        detector.reconfigure(Config(vf_svm_model=str(tmp_path / "missing.npz"), method="vf_svm"))
    assert detector.config == Config(method="vf_svm")
    assert list_ids(track_frames(frames, detector)) == [[1], [1]]


def test_the_haar_detector_also_keeps_ids(render):
    detector = EyeDetector(Config(face_finder="haar"))
    assert list_ids(track_frames([render((i, 0)) for i in range(4)], detector)) == [[1]] * 4
