"""Classification of eyes as open, closed or hidden. Each `measure_` function returns its row's metrics."""

import csv
import math
from collections.abc import Iterable
from itertools import groupby, islice
from pathlib import Path

import numpy as np

from benchmarks import footage
from benchmarks.accuracy import fairface, occluders, scenes
from benchmarks.accuracy.directions import select_by_pose
from benchmarks.accuracy.localization import DEGRADED_IMAGE_COUNT, degrade_portraits, find_boxed_face
from benchmarks.accuracy.trial import (
    NotApplicableError,
    Trial,
    compute_percentage,
    has_pupils,
    read_gray,
    to_portrait,
)
from eye_detection_ros import EyeDetector, EyeState, Face
from eye_detection_ros.imaging.frame import Pixels
from eye_detection_ros.labels import read_labels

States = tuple[EyeState, EyeState]
"""The states of the right and the left eye."""
Case = tuple[Pixels, States]

OPEN = (EyeState.OPEN, EyeState.OPEN)
CLOSED = (EyeState.CLOSED, EyeState.CLOSED)
LEFT_WINK = (EyeState.OPEN, EyeState.CLOSED)
RIGHT_WINK = (EyeState.CLOSED, EyeState.OPEN)
_YALE_STATES = {"normal": OPEN, "sleepy": CLOSED, "wink": LEFT_WINK}
_YALE_EXCEPTIONS = {"subject01_wink": CLOSED, "subject15_wink": CLOSED, "subject13_wink": None}
# Model-labelled: both eyes are closed in these frames of the clip, while a hand passes over them.
_LONG_CLOSURE_FRAMES = range(24, 133)
# Model-labelled: the cabin frames that do not show two open eyes.
_CABIN_LABELS = Path(__file__).with_name("cabin_state_labels.csv")


def measure_web_portraits(trial: Trial) -> list[float]:
    """Return the rates of open and of closed faces with both eyes correct."""
    cases = []
    for frame in trial.samples.subsample(read_labels(trial.samples.get_test_path("open_closed"))):
        assert frame.image is not None
        cases.append((read_gray(frame.image), OPEN if frame.faces[0].left_eye.state == "open" else CLOSED))
    return [_compute_accuracy(trial, cases, OPEN), _compute_accuracy(trial, cases, CLOSED)]


def measure_winks(trial: Trial) -> list[float]:
    return _compute_accuracies(trial, _read_yale_cases(trial))


def _read_yale_cases(trial: Trial) -> list[Case]:
    return [
        (read_gray(path), states)
        for path in trial.samples.subsample(sorted(trial.samples.get_test_path("winks").glob("subject*")))
        if (states := _YALE_EXCEPTIONS.get(path.stem, _YALE_STATES[path.stem.partition("_")[2]]))
    ]


def measure_pasted_lids(trial: Trial) -> list[float]:
    """Replace the Yale set for model selection, with held-out closed eyes pasted into held-out faces."""
    if not trial.samples.held_out:
        raise NotApplicableError
    eyes = trial.samples.read_held_out("visible_eyes")
    closed_eyes = [image.decode_gray() for image in eyes if image.rows[0]["state"] == "closed"]
    images = [each for each in trial.samples.read_held_out("muct") if each.rows[0]["glasses"] == "0"]
    cases = []
    for index, image in enumerate(trial.samples.subsample(list(filter(has_pupils, images)), 120)):
        portrait, closed_eye = to_portrait(image), closed_eyes[index % len(closed_eyes)]
        winking = occluders.paste_closed_eye(portrait, 1, closed_eye)
        closed = occluders.paste_closed_eye(winking, 0, np.fliplr(closed_eye))
        cases += [(portrait.image, OPEN), (winking.image, LEFT_WINK), (closed.image, CLOSED)]
    return _compute_accuracies(trial, cases)


def measure_hard_web_faces(trial: Trial) -> list[float]:
    """Score the held-out web faces that have model-labelled states. Their open eyes are all narrow."""
    cases = []
    images = [each for each in trial.samples.read_held_out("web_faces") if "left_state" in each.rows[0]]
    for image in trial.samples.subsample(images):
        pixels, labels = image.decode_gray(), image.rows[0]
        states = EyeState(labels["right_state"]), EyeState(labels["left_state"])
        cases.append((np.fliplr(pixels).copy(), LEFT_WINK) if states == RIGHT_WINK else (pixels, states))
    return _compute_accuracies(trial, cases)


def _compute_accuracies(trial: Trial, cases: list[Case]) -> list[float]:
    """Return the rates of both eyes correct for open faces, closed faces, winks and mirrored winks."""
    cases = cases + [(np.fliplr(image).copy(), RIGHT_WINK) for image, states in cases if states == LEFT_WINK]
    return [_compute_accuracy(trial, cases, states) for states in (OPEN, CLOSED, LEFT_WINK, RIGHT_WINK)]


def _compute_accuracy(trial: Trial, cases: list[Case], expected: States) -> float:
    faces = (trial.detect_largest(image) for image, states in cases if states == expected)
    return compute_percentage(_has_states(face, expected) for face in faces)


def measure_narrow_eyes(trial: Trial) -> list[float]:
    """Return the rates of: narrow eyes open; narrow eyes winking; downcast eyes closed; closed eyes closed.

    The last three metrics repeat all but the winks under simulated cabin light.
    """
    metrics = []
    for is_cabin in (False, True):
        faces: dict[str, list[Face | None]] = {"narrow": [], "downcast": [], "closed": []}
        for image, label in fairface.read_hard_cases(trial.samples):
            if (category := label["note"] or label["left_state"]) in faces:
                pixels = scenes.apply_cabin_light(image, trial.random) if is_cabin else image
                faces[category].append(fairface.find_central_face(trial, pixels))
        narrow, downcast, closed = faces.values()
        metrics.append(compute_percentage(_has_states(face, OPEN) for face in narrow))
        if not is_cabin:
            metrics.append(compute_percentage(_has_states(face, LEFT_WINK, RIGHT_WINK) for face in narrow))
        metrics.append(compute_percentage(_has_states(face, CLOSED) for face in downcast if face))
        metrics.append(compute_percentage(_has_states(face, CLOSED) for face in closed))
    return metrics


def measure_cabin(trial: Trial) -> list[float]:
    """Return the rates of: faces found; open frames called closed; closed frames called closed."""
    with _CABIN_LABELS.open(encoding="utf-8") as file:
        labels = {row["image"]: row["state"] for row in csv.DictReader(file)}
    paths = trial.samples.subsample(sorted(trial.samples.get_test_path("cabin_nir").glob("*.webp")))
    results = [(trial.detect_largest(read_gray(path)), labels.get(path.name, "open")) for path in paths]
    return [
        compute_percentage(face for face, _ in results),
        *(
            compute_percentage(_has_states(face, CLOSED) for face, state in results if state == expected)
            for expected in ("open", "closed")
        ),
    ]


def measure_unreadable_eyes(trial: Trial) -> list[float]:
    """Return the rates of: small open faces called closed; dark closed faces with an eye called open."""
    small_faces = map(trial.find_face, degrade_portraits(trial, scenes.degrade_resolution))
    closed = [
        image for image, label in fairface.read_hard_cases(trial.samples) if label["left_state"] == "closed"
    ]
    if not trial.samples.held_out:
        closed += [image for image, states in _read_yale_cases(trial) if states == CLOSED]
    dark_faces = (trial.detect_largest(scenes.add_noise(image / 10, 4, trial.random)) for image in closed * 4)
    return [
        compute_percentage(_has_states(face, CLOSED) for face in small_faces if face),
        compute_percentage(EyeState.OPEN in _list_states([face]) for face in dark_faces),
    ]


def measure_plain_eyes(trial: Trial) -> list[float]:
    """Return the rate of hidden eyes in unaltered portraits: the control for the occlusion rows."""
    portraits = trial.samples.read_portraits(DEGRADED_IMAGE_COUNT)
    return _compute_state_rates(map(trial.find_face, portraits), "hidden")


def measure_sunglasses(trial: Trial) -> list[float]:
    """Return the detection rate, and the rates of hidden, closed and open eyes."""
    images = [each for each in trial.samples.read_held_out("sunglasses") if each.rows[0]["sunglasses"] == "1"]
    faces = [trial.detect_largest(image.decode_gray()) for image in trial.samples.subsample(images)]
    return [compute_percentage(faces), *_compute_state_rates(faces, "hidden", "closed", "open")]


def measure_clear_glasses(trial: Trial) -> list[float]:
    images = [each for each in trial.samples.read_held_out("muct") if each.rows[0]["glasses"] == "1"]
    portraits = map(to_portrait, trial.samples.subsample(list(filter(has_pupils, images))))
    return _compute_state_rates(map(trial.find_face, portraits), "hidden")


def measure_glare(trial: Trial) -> list[float]:
    """Return the rates at which the eye under a reflection is hidden and closed, in detected faces."""
    states: list[EyeState] = []
    for index, portrait in enumerate(trial.samples.read_portraits(DEGRADED_IMAGE_COUNT)):
        side = index % 2
        if face := trial.find_face(occluders.add_glare(portrait, side, trial.random)):
            states.append(_list_states([face])[side])
    return [compute_percentage(state == name for state in states) for name in ("hidden", "closed")]


def measure_motion_blur(trial: Trial) -> list[float]:
    portraits = degrade_portraits(trial, scenes.apply_motion_blur)
    return _compute_state_rates(map(trial.find_face, portraits), "closed")


def measure_head_down(trial: Trial) -> list[float]:
    """Return the detection rate of heads pitched 60 degrees down, and the rate of closed eyes in them."""
    images = select_by_pose(trial, lambda yaw_deg, pitch_deg: abs(yaw_deg) <= 45 and pitch_deg == -60)
    faces = [find_boxed_face(trial, image) for image in images]
    return [compute_percentage(faces), *_compute_state_rates(faces, "closed")]


def measure_occluded_closure(trial: Trial) -> list[float]:
    """Return the detection rate in one long closure, and its number of segments between open frames."""
    frames = footage.read_frames(trial.samples.get_test_path("video/long_closure.mp4"))
    results = list(islice(trial.track(frames), _LONG_CLOSURE_FRAMES.start, _LONG_CLOSURE_FRAMES.stop))
    visible_states = [set(_list_states(faces[:1])) - {EyeState.HIDDEN} for faces in results]
    closed = [EyeState.OPEN not in states for states in visible_states if states]
    return [compute_percentage(results), sum(is_closed for is_closed, _ in groupby(closed)) or math.nan]


def measure_infrared_crops(trial: Trial) -> list[float]:
    """Return the median pupil error, the rate within 5% of the width, and the open and closed accuracy."""
    if not isinstance(trial.detector, EyeDetector):
        raise NotApplicableError
    errors_px, relative_errors = [], []
    outcomes: dict[str, list[bool]] = {"open": [], "closed": []}
    for crop in trial.samples.subsample(trial.samples.read_held_out("nir_eyes")):
        image, state = crop.decode_gray(), crop.rows[0]["state"]
        eye = trial.detector.detect_eye(image)
        outcomes[state].append(eye.state == state)
        if crop.rows[0]["pupil_x"]:
            errors_px.append(math.dist(eye.center, crop.get_numbers("pupil_x", "pupil_y")))
            relative_errors.append(errors_px[-1] / image.shape[1])
    return [
        float(np.median(errors_px or [math.nan])),
        compute_percentage(error <= 0.05 for error in relative_errors),
        *map(compute_percentage, outcomes.values()),
    ]


def _list_states(faces: Iterable[Face | None]) -> list[EyeState]:
    return [eye.state for face in faces if face for eye in (face.right_eye, face.left_eye)]


def _has_states(face: Face | None, *alternatives: States) -> bool:
    return tuple(_list_states([face])) in alternatives


def _compute_state_rates(faces: Iterable[Face | None], *names: str) -> list[float]:
    """Return the percentage of each state in `names` among the eyes of the detected `faces`."""
    states = _list_states(faces)
    return [compute_percentage(state == name for state in states) for name in names]
