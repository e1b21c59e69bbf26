"""The Viola-Jones face detector."""

import re
import shutil

import cv2
import numpy as np
import pytest

from eye_detection_ros import Config
from eye_detection_ros.detection.classical import haar
from eye_detection_ros.detection.classical.haar import HaarFaceDetector
from eye_detection_ros.errors import ModelError
from eye_detection_ros.imaging.frame import Frame


@pytest.fixture(scope="module")
def detect_faces():
    detector = HaarFaceDetector(Config())
    return lambda image: detector.find(Frame.from_array(np.ascontiguousarray(image)))


@pytest.fixture
def head(portrait):
    return portrait[:240, 100:340]


@pytest.fixture
def eye_midpoint(portrait_eyes):
    """The midpoint of the eyes in `head`."""
    return np.mean(portrait_eyes, axis=0) - (100, 0)


@pytest.mark.parametrize("scale", [0.5, 1, 6])
def test_one_face_gives_one_square_box_around_the_eyes(detect_faces, head, eye_midpoint, scale):
    (face,) = detect_faces(cv2.resize(head, None, fx=scale, fy=scale))
    assert face.box.width == face.box.height
    assert 0.5 <= face.confidence < 1
    assert (eye_midpoint * scale - face.box[:2]) / face.box.width == pytest.approx((0.5, 0.39), abs=0.06)


def test_two_faces_give_two_boxes(detect_faces, head):
    assert sorted(face.box.center.x // 240 for face in detect_faces(np.hstack([head, head]))) == [0, 1]


def test_a_face_cropped_above_the_eyebrows_gives_a_box_past_the_border(detect_faces, portrait):
    (face,) = detect_faces(portrait[82:322, 100:340])
    assert face.box.y < 0


@pytest.mark.parametrize("roll_deg", [-22, 28])
def test_a_rotated_face_is_detected_at_its_position(detect_faces, head, eye_midpoint, roll_deg):
    rotation = cv2.getRotationMatrix2D(tuple(eye_midpoint), roll_deg, 1)
    rotation[:, 2] += (40, 30)
    (face,) = detect_faces(cv2.warpAffine(head, rotation, (260, 260), borderMode=cv2.BORDER_REPLICATE))
    assert np.linalg.norm(face.box.center - rotation @ (*(eye_midpoint + np.array([0, 12])), 1)) < 10


def test_a_dim_face_is_detected(detect_faces, head):
    assert len(detect_faces(head // 6)) == 1


@pytest.mark.parametrize("shape", [(1, 1), (3, 2000), (2000, 3), (19, 19), (120, 160)])
def test_a_blank_image_of_any_shape_has_no_face(detect_faces, shape):
    assert detect_faces(np.full(shape, 90, np.uint8)) == []


def test_faces_below_the_minimum_size_are_ignored(head):
    assert HaarFaceDetector(Config(haar_min_face_share=0.9)).find(Frame.from_array(head)) == []


def test_haar_cascade_selects_the_file(tmp_path):
    path = shutil.copy(haar.find_installed_cascade(), tmp_path / "custom.xml")
    (digest,) = HaarFaceDetector(Config()).model_hashes().values()
    assert HaarFaceDetector(Config(haar_cascade=str(path))).model_hashes() == {"custom.xml": digest}


@pytest.mark.parametrize(
    "content", [None, "", "text", '<?xml version="1.0"?><opencv_storage><a>1</a></opencv_storage>']
)
def test_a_missing_or_corrupt_cascade_is_rejected_with_its_path(tmp_path, content):
    path = tmp_path / "cascade.xml"
    if content is not None:
        path.write_text(content)
    with pytest.raises(ModelError, match=re.escape(f"haar_cascade {path}")):
        HaarFaceDetector(Config(haar_cascade=str(path)))


def test_the_cascade_is_found_in_a_later_directory(tmp_path, monkeypatch):
    """Debian's cv2 has no data directory; opencv-data installs under /usr/share."""
    expected_path = shutil.copy(haar.find_installed_cascade(), tmp_path / haar.CASCADE_NAME)
    monkeypatch.setattr(haar, "CASCADE_DIRECTORIES", (tmp_path / "absent", tmp_path))
    assert haar.find_installed_cascade() == expected_path


def test_without_an_installed_cascade_the_error_names_the_package(tmp_path, monkeypatch):
    monkeypatch.setattr(haar, "CASCADE_DIRECTORIES", (tmp_path,))
    with pytest.raises(ModelError, match="opencv-data"):
        HaarFaceDetector(Config())


def test_without_cascade_classifier_the_error_names_the_contrib_wheel(monkeypatch):
    monkeypatch.delattr(cv2, "CascadeClassifier")
    with pytest.raises(ModelError, match="opencv-contrib-python-headless"):
        HaarFaceDetector(Config())
