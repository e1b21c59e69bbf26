"""Face detection and pupil localization in still images. Each function returns its row's metrics."""

import csv
import math
from collections.abc import Callable, Iterator
from pathlib import Path

import cv2
import numpy as np

from benchmarks import footage
from benchmarks.accuracy import occluders, scenes
from benchmarks.accuracy.scenes import Portrait, RandomGenerator
from benchmarks.accuracy.trial import (
    BIOID_SHIFT_PX,
    Trial,
    compute_percentage,
    has_pupils,
    match_face,
    to_portrait,
)
from eye_detection_ros import Box, Face
from eye_detection_ros.evaluation.metrics import face_error, success_rates
from eye_detection_ros.training.datasets.corpus import CorpusImage

Degradation = Callable[[Portrait, RandomGenerator], Portrait]
DEGRADED_IMAGE_COUNT = 400
MAX_LOCATED_ERROR = 0.10
_YAW_PUPIL_LABELS = Path(__file__).with_name("yaw_pupil_labels.csv")
# As a fraction of the image width.
_MIN_LARGE_FACE_WIDTH = 0.1
# Model-labelled: the wearer's eyes stay above this row of far_help.mkv, and those of the print below it.
_COLLAR_Y_PX = 170


def measure_pupils(trial: Trial) -> list[float]:
    """Return the rates within 0.025, 0.05 and 0.10, and within 0.05 of BioID's unshifted labels."""
    pairs = [(trial.find_face(portrait), portrait.label) for portrait in trial.samples.read_portraits()]
    rates = success_rates((face_error(face, label) for face, label in pairs), (0.025, 0.05, 0.10))
    unshifted = compute_percentage(
        face_error(face, label.shift_by(-BIOID_SHIFT_PX)) <= 0.05 for face, label in pairs
    )
    return [*(100 * rate for rate in rates.values()), math.nan if trial.samples.held_out else unshifted]


def measure_tracked_pupils(trial: Trial) -> list[float]:
    """Return the rates within 0.025 and 0.05 in the fourth frame of a stream of each portrait."""
    errors = []
    for portrait in trial.samples.read_portraits():
        # The first frame is shifted, so that no filter can carry the search's estimate into the result.
        shifted = np.roll(portrait.image, round(0.08 * portrait.eye_distance_px), axis=1)
        *_, faces = trial.track([shifted, *[portrait.image] * 3])
        errors.append(face_error(match_face(portrait, faces), portrait.label))
    return [100 * rate for rate in success_rates(errors, (0.025, 0.05)).values()]


def measure_web_faces(trial: Trial) -> list[float]:
    images = [image for image in trial.samples.read_held_out("web_faces") if has_pupils(image)]
    portraits = map(to_portrait, trial.samples.subsample(images, 700))
    return [compute_percentage(is_located(trial.find_face(each), each) for each in portraits)]


def is_located(face: Face | None, portrait: Portrait) -> bool:
    return face_error(face, portrait.label) <= MAX_LOCATED_ERROR


def measure_false_faces(trial: Trial) -> list[float]:
    images = trial.samples.subsample(trial.samples.read_face_free())
    return [compute_percentage(trial.detect(image.decode_gray()) for image in images)]


def measure_duplicates(trial: Trial) -> list[float]:
    """Return the rates of a second face on, above or below the head, in portraits and in close-ups."""

    def has_duplicate(portrait: Portrait) -> bool:
        # A wider range would include the second person in a few BioID images.
        center_x, range_px = portrait.eyes[:, 0].mean(), 1.5 * portrait.eye_distance_px
        return sum(abs(face.box.center.x - center_x) < range_px for face in trial.detect(portrait.image)) > 1

    return [
        compute_percentage(map(has_duplicate, trial.samples.read_portraits())),
        compute_percentage(map(has_duplicate, degrade_portraits(trial, scenes.make_close_up))),
    ]


def degrade_portraits(trial: Trial, degrade: Degradation) -> Iterator[Portrait]:
    return (degrade(each, trial.random) for each in trial.samples.read_portraits(DEGRADED_IMAGE_COUNT))


def measure_degraded(degrade: Degradation, trial: Trial) -> list[float]:
    """Return the rates of faces found, and of faces located within 0.10."""
    errors = [face_error(trial.find_face(each), each.label) for each in degrade_portraits(trial, degrade)]
    return [
        compute_percentage(map(math.isfinite, errors)),
        compute_percentage(error <= MAX_LOCATED_ERROR for error in errors),
    ]


def measure_covered_eye(trial: Trial) -> list[float]:
    """Return the rates of: other eye located; covered eye hidden; covered eye closed; other eye hidden."""
    located, states = [], []
    for index, portrait in enumerate(trial.samples.read_portraits(DEGRADED_IMAGE_COUNT)):
        side = index % 2
        face = trial.find_face(occluders.cover_eye(portrait, side, trial.samples.textures, trial.random))
        if face is None:
            located.append(False)
            continue
        eyes = face.right_eye, face.left_eye
        error_px = math.dist(eyes[1 - side].center, portrait.eyes[1 - side])
        located.append(error_px <= MAX_LOCATED_ERROR * portrait.eye_distance_px)
        states.append((eyes[side].state, eyes[1 - side].state))
    return [
        compute_percentage(located),
        compute_percentage(state == "hidden" for state, _ in states),
        compute_percentage(state == "closed" for state, _ in states),
        compute_percentage(state == "hidden" for _, state in states),
    ]


def measure_masked_faces(trial: Trial) -> list[float]:
    """Return the detection rates of large masked faces, and of all masked faces."""
    outcomes = []
    for scene in trial.samples.subsample(trial.samples.read_held_out("masked_scenes")):
        image = scene.decode_gray()
        faces = trial.detect(image)
        for row_index, labels in enumerate(scene.rows):
            if labels["mask"] == "1":
                box = _get_box(scene, row_index)
                outcomes.append((box.width / image.shape[1], _match_box(box, faces)))
    large = [face for width, face in outcomes if width >= _MIN_LARGE_FACE_WIDTH]
    return [compute_percentage(large), compute_percentage(face for _, face in outcomes)]


def measure_pupils_under_yaw(trial: Trial) -> list[float]:
    """Return the nearer pupil's rates within 0.10 and 0.05 at 45 degrees of yaw, then at 60."""
    with _YAW_PUPIL_LABELS.open(encoding="utf-8") as file:
        labels = {row["image"]: row for row in csv.DictReader(file)}
    errors: dict[float, list[float]] = {45: [], 60: []}
    images = [image for image in trial.samples.read_held_out("head_pose") if image.name in labels]
    for image in trial.samples.subsample(images):
        label, (yaw_deg,) = labels[image.name], image.get_numbers("pan_deg")
        error_px = math.inf
        if face := find_boxed_face(trial, image):
            nearer = face.left_eye if yaw_deg > 0 else face.right_eye
            error_px = math.dist(nearer.center, (float(label["near_x"]), float(label["near_y"])))
        errors[abs(yaw_deg)].append(error_px / float(label["frontal_eye_distance_px"]))
    return [100 * rate for each in errors.values() for rate in success_rates(each, (0.10, 0.05)).values()]


def measure_distant_stills(trial: Trial) -> list[float]:
    """Return the rate of faces with an IOD of 21 px that are located in a 1080p still."""
    outcomes = []
    for index, portrait in enumerate(trial.samples.read_portraits(100)):
        background = cv2.resize(trial.samples.textures[index % len(trial.samples.textures)], scenes.FULL_HD)
        midpoint = trial.random.uniform(40, 1880), trial.random.uniform(40, 1020)
        scene = scenes.paste_head(portrait, background, 21, midpoint)
        outcomes.append(is_located(trial.find_face(scene), scene))
    return [compute_percentage(outcomes)]


def measure_clothing_print(trial: Trial) -> list[float]:
    """Return the rates at which the wearer of a printed face ranks first: in stills, and in streams."""
    frames = trial.samples.subsample(
        list(footage.read_frames(trial.samples.get_test_path("video/far_help.mkv")))
    )
    streams = [faces for start in range(0, len(frames), 12) for faces in trial.track(frames[start:])]
    return [
        compute_percentage(faces and faces[0].right_eye.center.y < _COLLAR_Y_PX for faces in results)
        for results in (map(trial.detect, frames), streams)
    ]


def find_boxed_face(trial: Trial, image: CorpusImage) -> Face | None:
    """Return the face that is reported in the first labelled box of `image`."""
    return _match_box(_get_box(image, 0), trial.detect(image.decode_gray()))


def _get_box(image: CorpusImage, row_index: int) -> Box:
    return Box(*image.get_numbers("box_x", "box_y", "box_width", "box_height", row=row_index))


def _match_box(box: Box, faces: list[Face]) -> Face | None:
    """Return the largest of `faces` that has a size similar to `box` and its center inside it."""
    similar = (face for face in faces if 0.4 < face.box.width / box.width < 2.5)
    return next((face for face in similar if box.contains(face.box.center)), None)
