"""`EyeDetector` on stills. Expected positions are the portrait's labels, transformed with the image."""

import math
import shutil

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from eye_detection_ros import Box, Config, EyeDetector, ImageError, ModelError
from eye_detection_ros.detection.classical.haar import HaarFaceDetector
from eye_detection_ros.detection.interfaces import FaceBox
from eye_detection_ros.detection.networks.model import ROLES, SHIPPED_DIR


@pytest.fixture(scope="module")
def detector():
    return EyeDetector()


def get_centers(face):
    return np.array([face.right_eye.center, face.left_eye.center])


def test_the_portrait_has_one_face_with_open_eyes_at_its_labels(detector, portrait, portrait_eyes):
    (face,) = detector.detect(portrait)
    assert get_centers(face) == pytest.approx(np.array(portrait_eyes), abs=1.5)
    for eye in (face.right_eye, face.left_eye):
        assert eye.state == "open"
        assert 0.4 < eye.openness <= 1
        assert eye.confidence > 0.5
        assert all(eye.region.contains(point) for point in (*eye.lids, eye.center))
        assert face.box.contains(eye.center)
    assert face.right_eye.lids.outer.x < face.right_eye.lids.inner.x < face.left_eye.lids.inner.x
    assert max(map(abs, (*face.head_pose, *face.gaze))) < math.radians(20)


@pytest.mark.parametrize(
    ("scale", "roll_deg"), [(0.5, 0), (1, 35), (1, -35), (1.5, 65), (1.5, 90), (2, -110), (3, 10), (7, 0)]
)
def test_one_face_is_found_at_any_size_and_roll(detector, portrait, portrait_eyes, scale, roll_deg):
    matrix = cv2.getRotationMatrix2D((225, 110), -roll_deg, scale)
    matrix[:, 2] += (95, 110)
    (face,) = detector.detect(cv2.warpAffine(portrait, matrix, (640, 480), flags=cv2.INTER_CUBIC))
    expected = cv2.transform(np.array([portrait_eyes]), matrix)[0]
    assert get_centers(face) == pytest.approx(expected, abs=0.05 * 43 * scale)
    assert math.degrees(face.head_pose.roll_rad) == pytest.approx(roll_deg + 3, abs=6)


@pytest.mark.parametrize("size", [(720, 1280), (1080, 1920)])
def test_a_still_is_searched_down_to_an_iod_of_21_px_beside_a_near_face(detector, portrait, size):
    image = np.full((*size, 3), 90, np.uint8)
    image[:512, :512] = cv2.resize(portrait[:256, 100:356], (512, 512))
    image[-125:, -125:] = cv2.resize(portrait[:256, 100:356], (125, 125), interpolation=cv2.INTER_AREA)
    distances_px = [math.dist(*get_centers(face)) for face in detector.detect(image)]
    assert distances_px == pytest.approx([86, 21], rel=0.08)


def test_heads_rolled_by_90_degrees_in_opposite_directions_both_get_the_correct_roll(detector, portrait):
    head = cv2.resize(portrait[:240, 105:345], (320, 320))
    faces = detector.detect(np.hstack([np.rot90(head), np.rot90(head, -1)]))
    rolls_deg = [math.degrees(face.head_pose.roll_rad) for face in sorted(faces, key=lambda face: face.box.x)]
    assert rolls_deg == pytest.approx([-87, 93], abs=6)


def test_faces_are_sorted_by_size_and_max_faces_keeps_the_largest(detector, portrait):
    scene = np.zeros((400, 700, 3), np.uint8)
    scene[:250, :250] = portrait[:250, 100:350]
    scene[:, 300:] = cv2.resize(portrait[:250, 100:350], (400, 400))
    faces = detector.detect(scene)
    assert [(face.id, face.box.x > 300) for face in faces] == [(1, True), (2, False)]
    assert EyeDetector(Config(max_faces=1)).detect(scene)[0].box == faces[0].box


@pytest.mark.parametrize("rotation_deg", [0, 90, 180, 270])
@pytest.mark.parametrize("mirrored", [False, True])
@pytest.mark.parametrize(("method", "face_finder"), [("network", "network"), ("edge_pca", "haar")])
def test_a_rotated_or_mirrored_camera_reports_its_own_coordinates_and_the_subjects_sides(
    portrait, portrait_eyes, rotation_deg, mirrored, method, face_finder
):
    def to_camera_image(image):
        return np.ascontiguousarray(
            np.rot90(image[:400, ::-1] if mirrored else image[:400], rotation_deg // 90)
        )

    landmarks = np.zeros(portrait.shape[:2], np.uint8)
    for marker, (x, y) in enumerate(portrait_eyes, 1):
        landmarks[round(y), round(x)] = marker
    expected = [np.argwhere(to_camera_image(landmarks) == marker)[0, ::-1] for marker in (1, 2)]
    config = Config(rotation_deg=rotation_deg, mirrored=mirrored, method=method, face_finder=face_finder)
    face = EyeDetector(config).detect(to_camera_image(portrait))[0]
    assert get_centers(face) == pytest.approx(np.array(expected), abs=3)
    assert face.right_eye.region.contains(expected[0])
    assert face.right_eye.state == "open"


def test_a_covered_eye_is_hidden_and_the_other_is_still_located(detector, portrait, portrait_eyes):
    covered = portrait.copy()
    cv2.ellipse(covered, (201, 101), (19, 15), 0, 0, 360, (150, 170, 200), -1)
    (face,) = detector.detect(covered)
    assert (face.right_eye.state, face.left_eye.state) == ("hidden", "open")
    assert math.isnan(face.right_eye.openness)
    assert face.left_eye.center == pytest.approx(portrait_eyes[1], abs=2)


@pytest.mark.parametrize(
    ("level", "window"),
    [
        (150, ((224, 97), (48, 22))),
        pytest.param(
            90,
            ((224, 100), (44, 12)),
            marks=pytest.mark.xfail(
                cv2.__version__.startswith("4.5"),
                reason="this face is near the detection threshold, and OpenCV 4.5 may miss it",
            ),
        ),
    ],
    ids=["brows free", "eyes alone"],
)
def test_a_veiled_face_is_found_with_open_eyes(detector, portrait, portrait_eyes, level, window):
    folds = level + 30 * np.sin(np.add.outer(np.arange(512) / 3, np.arange(512) / 9))
    cloth = cv2.ellipse(np.zeros((512, 512), np.uint8), (224, 115), (62, 90), 0, 0, 360, 1, -1)
    cv2.ellipse(cloth, *window, 3, 0, 360, 0, -1)
    (face,) = detector.detect(np.where(cloth[..., None], folds[..., None].astype(np.uint8), portrait))
    assert get_centers(face) == pytest.approx(np.array(portrait_eyes), abs=2)
    assert (face.right_eye.state, face.left_eye.state) == ("open", "open")


def test_a_face_cropped_at_the_brow_is_found_with_regions_inside_the_image(detector, portrait):
    (face,) = detector.detect(portrait[92:])
    assert min(face.box.y, face.right_eye.region.y, face.left_eye.region.y) >= 0


def test_a_haar_box_that_the_aligner_rejects_has_no_head_pose(monkeypatch):
    monkeypatch.setattr(HaarFaceDetector, "find", lambda *_: [FaceBox(Box(100, 60, 120, 120), 0.9)])
    (face,) = EyeDetector(Config(face_finder="haar")).detect(np.full((240, 320), 128, np.uint8))
    assert all(map(math.isnan, (face.head_pose.yaw_rad, face.head_pose.pitch_rad, *face.gaze)))


def test_a_single_eye_crop_gives_its_pupil(detector, portrait, portrait_eyes):
    eye = detector.detect_eye(portrait[86:118, 188:220])
    assert eye.state == "open"
    assert np.add(eye.center, (188, 86)) == pytest.approx(portrait_eyes[0], abs=1.5)


@settings(max_examples=40)
@given(st.integers(1, 400), st.integers(1, 400), st.integers(0, 255))
def test_noise_of_any_shape_has_no_face(detector, width, height, max_level):
    noise = np.random.default_rng(width).integers(0, max_level + 1, (height, width), dtype=np.uint8)
    assert detector.detect(noise) == []


@pytest.mark.parametrize(
    "image", [None, np.zeros((0, 0), np.uint8), np.zeros((9, 9)), np.zeros((9, 9, 2), np.uint8)]
)
def test_an_invalid_image_is_rejected(detector, image):
    with pytest.raises(ImageError, match="image"):
        detector.detect(image)


@pytest.mark.parametrize("role", ROLES)
@pytest.mark.parametrize("corruption", ["missing", "truncated", "flipped bit", "another network"])
def test_a_corrupt_model_file_raises_an_error_with_its_path_at_construction(tmp_path, role, corruption):
    shutil.copytree(SHIPPED_DIR, tmp_path, dirs_exist_ok=True)
    path = tmp_path / f"{role}.onnx"
    content = bytearray(path.read_bytes())
    content[len(content) // 2] ^= 1
    other = (tmp_path / f"{ROLES[ROLES.index(role) - 1]}.onnx").read_bytes()
    path.unlink()
    if corruption != "missing":
        path.write_bytes(
            {"truncated": content[:1000], "flipped bit": content, "another network": other}[corruption]
        )
    with pytest.raises(ModelError, match=str(path)):
        EyeDetector(Config(network_dir=str(tmp_path)))


@pytest.mark.parametrize(
    "change", [{"max_faces": 2}, {"min_face_confidence": 0.9}, {"rotation_deg": 90}, {"face_finder": "haar"}]
)
def test_reconfiguring_does_not_reload_models_whose_parameters_are_unchanged(tmp_path, portrait, change):
    network_directory = shutil.copytree(SHIPPED_DIR, tmp_path / "models")
    parameters = {
        "network_dir": str(network_directory),
        "method": "vf_svm",
        "vf_svm_model": str(network_directory / "vf_svm.npz"),
    }
    detector = EyeDetector(Config(**parameters))
    shutil.rmtree(network_directory)
    detector.reconfigure(Config(**parameters, **change))
    assert detector.detect(np.rot90(portrait, detector.config.rotation_deg // 90))


def test_reconfiguring_loads_the_model_whose_parameter_changed(tmp_path):
    detector = EyeDetector(Config(method="vf_svm"))
    with pytest.raises(ModelError, match=r"missing\.npz"):
        detector.reconfigure(Config(method="vf_svm", vf_svm_model=str(tmp_path / "missing.npz")))
    detector.reconfigure(Config(method="edge_pca"))
    assert {"edge_pca.npz", "vf_svm.npz"} & set(detector.model_hashes()) == {"edge_pca.npz"}


def test_checking_a_config_raises_its_error_and_changes_nothing(tmp_path):
    detector = EyeDetector()
    with pytest.raises(ModelError, match=r"missing\.npz"):
        detector.check_config(Config(method="vf_svm", vf_svm_model=str(tmp_path / "missing.npz")))
    detector.check_config(Config(opencv_threads=3))
    assert (detector.config, cv2.getNumThreads()) == (Config(), 1)
