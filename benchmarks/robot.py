"""Measures 3D positions with depth, eye contact, and the CPU time of the robot features."""

import csv
import itertools
import math
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import cv2
import numpy as np

from benchmarks.footage import RATE_HZ, get_stamp_ns
from benchmarks.options import create_parser, parse_arguments
from benchmarks.report import describe_hardware, format_table, format_value, publish_blocks
from benchmarks.robot_scenes import Head, build_camera, build_face, project_point, render_depth
from eye_detection_ros import Config, Face
from eye_detection_ros.driver import EventKind
from eye_detection_ros.geometry import compute_head_position, locate_faces
from eye_detection_ros.imaging.annotate import annotate
from eye_detection_ros.imaging.frame import Frame, Pixels
from eye_detection_ros.interaction import InteractionMonitor
from eye_detection_ros.pipeline import Pipeline

DISTANCES_M = (0.5, 1.0, 2.0, 3.0)
EYE_DISTANCE_RANGE_M = (0.054, 0.072)
_TRIAL_COUNT = 100
_PORTRAIT_TRIAL_COUNT = 10
# The right and the left pupil of the demo portrait, model-labelled.
_PORTRAIT_PUPILS = (203.0 + 100.6j, 246.1 + 103.0j)
_NOISE_SIGMA = 2.0
_THRESHOLDS_DEG = (6, 7, 8, 9, 10, 11, 12)
_MIN_LOOK_AWAY_DEG = 15
_CALL_COUNT = 300


def sample_head(
    rng: np.random.Generator, distance_m: float, *, max_yaw_deg: float, has_glasses: bool
) -> Head:
    """Return a head at a random position in the image, with a random eye distance and pose."""
    direction = np.array([rng.uniform(-0.45, 0.45), rng.uniform(-0.15, 0.15), 1.0])
    yaw_rad, pitch_rad = np.radians(rng.uniform(-1, 1, 2) * (max_yaw_deg, max_yaw_deg / 2)).tolist()
    return Head(direction * distance_m, rng.uniform(*EYE_DISTANCE_RANGE_M), yaw_rad, pitch_rad, has_glasses)


def compute_error_m(faces: list[Face], head: Head) -> float:
    """Return the error of the midpoint between the eyes, or infinity if there is no face."""
    return math.dist(compute_head_position(faces[0]), head.position_m) if faces else math.inf


def measure_depth(_data_directory: Path, config: Config) -> str:
    """Return the table of position errors."""
    camera = build_camera(1280, 720)

    def measure_errors(
        distance_m: float, has_glasses: bool, uses_depth: bool, **options: float
    ) -> list[float]:
        rng = np.random.default_rng(0)
        errors_m = []
        for _ in range(_TRIAL_COUNT):
            head = sample_head(rng, distance_m, max_yaw_deg=40, has_glasses=has_glasses)
            depth = render_depth(camera, head, rng, **options) if uses_depth else None  # type: ignore[arg-type]
            faces, _ = locate_faces([build_face(camera, head, rng)], camera, depth, config)
            errors_m.append(compute_error_m(faces, head))
        return errors_m

    cases: dict[str, Callable[[float], list[float]]] = {
        "no depth image": lambda z: measure_errors(z, False, False),
        "depth": lambda z: measure_errors(z, False, True),
        "depth, glasses": lambda z: measure_errors(z, True, True),
        "depth, wall 25 cm behind the eyes": lambda z: measure_errors(z, False, True, wall_offset_m=0.25),
        "depth, noise shared by 6x6 pixels": lambda z: measure_errors(z, False, True, noise_size_px=6),
        "depth, whole pipeline on the portrait at 1080p": lambda z: list(_measure_portrait_errors(z, config)),
    }
    rows = []
    for name, measure in cases.items():
        errors_cm = [100 * np.array(measure(distance_m)) for distance_m in DISTANCES_M]
        rows.append([name, *(f"{np.median(errors):.1f} / {errors.max():.1f}" for errors in errors_cm)])
    return format_table(["Median / maximum error in cm", *(f"{z:g} m" for z in DISTANCES_M)], rows)


def _load_portrait() -> Pixels:
    from skimage.data import astronaut

    portrait: Pixels = cv2.cvtColor(astronaut(), cv2.COLOR_RGB2GRAY)
    return portrait


def _build_noisy_copies(image: Pixels) -> list[Pixels]:
    """Return copies with sensor noise. Identical frames would count as a frozen camera."""
    rng = np.random.default_rng(0)
    noise = _NOISE_SIGMA * rng.standard_normal((3, *image.shape), np.float32)
    return list(np.clip(np.rint(image + noise), 0, 255).astype(np.uint8))


def _measure_portrait_errors(distance_m: float, config: Config) -> Iterator[float]:
    """Yield the error after 2 s of a stream in which the portrait's pupils lie on a synthetic head's."""
    camera, portrait, rng = build_camera(1920, 1080), _load_portrait(), np.random.default_rng(0)
    for _ in range(_PORTRAIT_TRIAL_COUNT):
        head = sample_head(rng, distance_m, max_yaw_deg=0, has_glasses=False)
        right, left = (complex(*project_point(camera, pupil)) for pupil in head.pupils_m)
        scale = (left - right) / (_PORTRAIT_PUPILS[1] - _PORTRAIT_PUPILS[0])
        shift = right - scale * _PORTRAIT_PUPILS[0]
        matrix = np.array([[scale.real, -scale.imag, shift.real], [scale.imag, scale.real, shift.imag]])
        images = _build_noisy_copies(cv2.warpAffine(portrait, matrix, (camera.width, camera.height)))
        pipeline, depth = Pipeline(config), render_depth(camera, head, rng)
        for index in range(2 * RATE_HZ):
            result = pipeline.process(images[index % len(images)], get_stamp_ns(index), camera, depth=depth)
        yield compute_error_m(result.faces, head)


def measure_eye_contact(gaze_directory: Path, config: Config, thresholds_deg: tuple[float, ...]) -> str:
    """Return the fraction of images that give an eye-contact event, each shown as a stream for 1 s."""
    with (gaze_directory / "labels.csv").open(newline="") as file:
        labels = list(csv.DictReader(file))
    angles_deg, contacts = [], []
    for label in labels:
        angles_deg.append(math.hypot(float(label["gaze_yaw_deg"]), float(label["gaze_pitch_deg"])))
        image = cv2.imread(str(gaze_directory / label["image"]), cv2.IMREAD_GRAYSCALE)
        assert image is not None, label["image"]
        pipeline, images = Pipeline(config), _build_noisy_copies(image)
        stream = [
            pipeline.process(images[index % len(images)], get_stamp_ns(index)).faces
            for index in range(RATE_HZ)
        ]
        configs = [config.updated({"eye_contact_angle_deg": threshold}) for threshold in thresholds_deg]
        contacts.append([_has_eye_contact(stream, threshold_config) for threshold_config in configs])
    angles, has_contact = np.array(angles_deg), np.array(contacts)
    groups = {
        "Into the lens": angles == 0,
        "5° away": angles == 5,
        "10° to 15° away": (angles >= 10) & (angles < _MIN_LOOK_AWAY_DEG),
        "15° or more away": angles >= _MIN_LOOK_AWAY_DEG,
    }
    return format_table(
        ["`eye_contact_angle_deg`", *(f"{name} ({mask.sum()} images)" for name, mask in groups.items())],
        [
            [f"{threshold:g}", *(format_value(100 * column[mask].mean(), "%", 1) for mask in groups.values())]
            for threshold, column in zip(thresholds_deg, has_contact.T, strict=True)
        ],
    )


def _has_eye_contact(stream: list[list[Face]], config: Config) -> bool:
    monitor = InteractionMonitor(config, itertools.count(1))
    return any(
        event.kind is EventKind.EYE_CONTACT
        for index, faces in enumerate(stream)
        for event in monitor.update(faces, get_stamp_ns(index), get_stamp_ns(index))[0]
    )


def measure_cpu_time(_data_directory: Path, config: Config) -> str:
    """Return the CPU time per frame of each feature, for one face."""
    rows: dict[str, list[str]] = {}
    for width, height in ((640, 480), (1920, 1080)):
        for name, function in _build_timed_calls(width, height, config).items():
            start_ns = time.process_time_ns()
            for _ in range(_CALL_COUNT):
                function()
            elapsed_us = (time.process_time_ns() - start_ns) / _CALL_COUNT / 1000
            rows.setdefault(name, []).append(format_value(elapsed_us, "µs", 0))
    header = ["CPU time for one face", "640x480", "1920x1080"]
    table = format_table(header, [[name, *times] for name, times in rows.items()])
    return f"{table}\n\n{describe_hardware()}"


def _build_timed_calls(width: int, height: int, config: Config) -> dict[str, Callable[[], object]]:
    camera, head = build_camera(width, height), Head(np.array([0.1, 0.0, 1.0]))
    faces, depth = [build_face(camera, head)], render_depth(camera, head, np.random.default_rng(0))
    frame = Frame.from_array(np.zeros((height, width, 3), np.uint8))
    result = Pipeline(config).process(frame, get_stamp_ns(0))
    monitor, stamps_ns = InteractionMonitor(config, itertools.count(1)), map(get_stamp_ns, itertools.count())
    return {
        "3D position without depth": lambda: locate_faces(faces, camera, None, config),
        "3D position with depth": lambda: locate_faces(faces, camera, depth, config),
        "eye contact and target": lambda: monitor.update(faces, next(stamps_ns), 0),
        "one REP 155 image": lambda: frame.crop_bgr((1.0, 0.0, 200.0, 0.0, 1.0, 100.0), 128, 128),
        "annotated image": lambda: annotate(frame, faces, result=result),
    }


ROWS: dict[str, Callable[[Path, Config], str]] = {
    "depth": measure_depth,
    "eye_contact_validation": lambda data, config: measure_eye_contact(
        data / "validation" / "gaze", config, _THRESHOLDS_DEG
    ),
    "eye_contact_test": lambda data, config: measure_eye_contact(
        data / "test" / "gaze", config, (config.eye_contact_angle_deg,)
    ),
    "cpu_time": measure_cpu_time,
}


def main() -> None:
    arguments, config = parse_arguments(create_parser("robot", __doc__, ROWS))
    publish_blocks({name: ROWS[name](arguments.data, config) for name in arguments.rows}, arguments.page)


if __name__ == "__main__":
    main()
