"""A face printed on clothing does not outrank its wearer, and a real face is never dropped as a print."""

import cv2
import numpy as np
import pytest

from eye_detection_ros import Config, EyeDetector
from eye_detection_ros.detection.face_ranking import rank_faces
from eye_detection_ros.detection.networks.aligner import Alignment


def create_face(origin, iod_px, rotation=1):
    origin, axis = origin * rotation, complex(iod_px * rotation)
    return Alignment(1.0, origin - axis / 2, origin + axis / 2, axis, 0.0, 0.0)


@pytest.mark.parametrize("rotation", [1, 1j, -1])
@pytest.mark.parametrize(
    ("origin", "iod_px", "expected"),
    [
        pytest.param(120j, 80, ["upper"], id="a print whose skull would cover the wearer"),
        pytest.param(150j, 45, ["upper", "lower"], id="a print, or a person seated in front"),
        pytest.param(150j, 20, ["upper", "lower"], id="a child on the lap"),
        pytest.param(100 + 120j, 80, ["lower", "upper"], id="a nearer person to one side"),
        pytest.param(300j, 80, ["lower", "upper"], id="a nearer person far below"),
        pytest.param(150j, 120, ["lower", "upper"], id="a print on the cap of the lower face"),
    ],
)
def test_the_rank_of_a_face_below_another(origin, iod_px, expected, rotation):
    faces = {"lower": create_face(origin, iod_px, rotation), "upper": create_face(0j, 30, rotation)}
    assert rank_faces(list(faces), faces.get) == expected


@pytest.mark.parametrize("max_faces", [1, 8])
def test_the_wearer_is_first_in_a_still_and_in_a_stream(portrait, portrait_eyes, max_faces):
    image = portrait.copy()
    image[230:470, 110:340] = cv2.resize(portrait[45:190, 155:294], (230, 240))
    assert len(EyeDetector().detect(image[200:])) == 1
    detector = EyeDetector(Config(max_faces=max_faces))
    results = [detector.detect(image), *(detector.track(image, index * 10**8) for index in range(10))]
    centers = [faces[0].right_eye.center for faces in results]
    assert np.abs(np.subtract(centers, portrait_eyes[0])).max() < 2
