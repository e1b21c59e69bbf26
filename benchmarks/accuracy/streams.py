"""Tracking, on portraits that move along known paths at 30 Hz with sensor noise.

Each `measure_` function returns its row's metrics.
"""

import math
from collections.abc import Iterable, Iterator
from itertools import islice, tee

import cv2
import numpy as np

from benchmarks import footage
from benchmarks.accuracy import scenes
from benchmarks.accuracy.localization import is_located
from benchmarks.accuracy.scenes import Portrait
from benchmarks.accuracy.trial import Trial, compute_percentage, match_face
from eye_detection_ros import Face
from eye_detection_ros.evaluation.metrics import face_error
from eye_detection_ros.imaging.frame import Pixels

_EYE_DISTANCE_PX = 64
_SETTLING_FRAMES = 10
_MIN_MISLOCATED_ERROR = 0.25
_TIMEOUT_FRAMES = footage.RATE_HZ
_RANGE_TIMEOUT_FRAMES = 2 * footage.RATE_HZ
_DISTANT_EYE_DISTANCE_PX = 21


def measure_jitter(trial: Trial) -> list[float]:
    """Return the RMS distance of a pupil from its own mean, in percent of the IOD, averaged over subjects."""
    spreads = []
    for portrait in trial.samples.read_portraits(20):
        centers = _track_centers(
            trial, [scenes.position_face(portrait, _EYE_DISTANCE_PX)] * (_SETTLING_FRAMES + 45)
        )
        spreads.append(math.sqrt(np.nanvar(centers, axis=0).sum(axis=-1).mean()))
    return [100 * float(np.mean(spreads)) / _EYE_DISTANCE_PX]


def measure_lag(trial: Trial) -> list[float]:
    """Return the delay and the error at an amplitude of 1 IOD, and the delay at an amplitude of 0.1 IOD.

    A speed-adaptive filter shows its delay only at the small amplitude.
    """
    return [*_measure_oscillation(trial, 1.0), _measure_oscillation(trial, 0.1)[0]]


def _measure_oscillation(trial: Trial, amplitude_iod: float) -> tuple[float, float]:
    period_frames = 60
    phases = 2 * np.pi * np.arange(_SETTLING_FRAMES + period_frames) / period_frames
    delays_ms, errors = [], []
    for portrait in trial.samples.read_portraits(12):
        angle = trial.random.uniform(0, np.pi)
        amplitude_px = amplitude_iod * _EYE_DISTANCE_PX * np.array([np.cos(angle), np.sin(angle)])
        path = np.outer(np.sin(phases), amplitude_px) + np.array([320, 210])
        centers = _track_centers(
            trial, (scenes.position_face(portrait, _EYE_DISTANCE_PX, point) for point in path)
        )
        # A constant offset is a bias of the label or of the detector, not a tracking error.
        offsets = centers - path[_SETTLING_FRAMES:, None]
        offsets -= np.nanmean(offsets, axis=0)
        # A delay shifts the phase, which leaves an error proportional to the velocity.
        along = offsets.mean(axis=1) @ amplitude_px / (amplitude_px @ amplitude_px)
        shift_rad = math.asin(np.clip(-2 * np.nanmean(along * np.cos(phases[_SETTLING_FRAMES:])), -1, 1))
        delays_ms.append(shift_rad / (2 * np.pi) * period_frames * footage.FRAME_NS / 1e6)
        errors.append(math.sqrt(np.nanmean((offsets**2).sum(axis=-1))))
    return float(np.median(delays_ms)), 100 * float(np.mean(errors)) / _EYE_DISTANCE_PX


def measure_jumps(trial: Trial) -> list[float]:
    """Return the rates of mislocated and of missed faces in the frame after a jump of 0.6 IODs."""
    errors = []
    for portrait in trial.samples.read_portraits(30):
        origin = np.array([320.0, 210.0])
        path = [origin] * _SETTLING_FRAMES
        for angle in trial.random.uniform(0, 2 * np.pi, 4):
            step = 0.6 * _EYE_DISTANCE_PX * np.array([np.cos(angle), np.sin(angle)])
            path += [origin] * 2 + [origin + step] * 2
        stream = [scenes.position_face(portrait, _EYE_DISTANCE_PX, point) for point in path]
        after_jumps = list(zip(_track_subject(trial, stream), stream, strict=True))[_SETTLING_FRAMES + 2 :: 2]
        errors += [face_error(face, frame.label) for face, frame in after_jumps]
    return [
        compute_percentage(_MIN_MISLOCATED_ERROR < error < math.inf for error in errors),
        compute_percentage(map(math.isinf, errors)),
    ]


def measure_acquisition(trial: Trial) -> list[float]:
    """Return the mean and maximum delay for a new face in an empty view, and the maximum beside a track."""
    alone_ms: list[float] = []
    beside_ms: list[float] = []
    portraits = list(trial.samples.read_portraits(24))
    for index, portrait in enumerate(portraits):
        empty = cv2.resize(trial.samples.textures[index], scenes.VGA)
        midpoint = trial.random.uniform(380, 540), trial.random.uniform(130, 330)
        eye_distance_px = trial.random.uniform(45, 75)
        occupied = scenes.paste_head(portraits[index - 1], empty, _EYE_DISTANCE_PX, (140, 210)).image
        for before, delays_ms in ((empty, alone_ms), (occupied, beside_ms)):
            after = scenes.paste_head(portrait, before, eye_distance_px, midpoint)
            # Each face arrives at a different phase of the search schedule.
            delays_ms.append(_measure_delay_ms(trial, before, after, _SETTLING_FRAMES + index))
    return [float(np.mean(alone_ms)), max(alone_ms), max(beside_ms)]


def _measure_delay_ms(trial: Trial, before: Pixels, after: Portrait, arrival_index: int) -> float:
    """Return the time from the face's arrival to its first detection, or the timeout."""
    faces = _track_arrival(trial, before, after, arrival_index, _TIMEOUT_FRAMES)
    return next((index for index, face in enumerate(faces) if face), _TIMEOUT_FRAMES) * footage.FRAME_NS / 1e6


def _track_arrival(
    trial: Trial, before: Pixels, after: Portrait, arrival_index: int, frame_count: int
) -> Iterator[Face | None]:
    stream = [Portrait(before, after.eyes)] * arrival_index + [after] * frame_count
    return islice(_track_subject(trial, stream), arrival_index, None)


def measure_range(size: tuple[int, int], trial: Trial) -> list[float]:
    """Return the rates of distant faces found and located within 2 s, and of near faces found within 200 ms.

    Every second distant face arrives beside a tracked face.
    """
    found, located, near_delays_ms = [], [], []
    portraits, (width, height) = list(trial.samples.read_portraits(80)), size
    near_px = width / 12
    for index, portrait in enumerate(portraits):
        empty = cv2.resize(trial.samples.textures[index // 2], size)
        before = empty
        if index % 2:
            before = scenes.paste_head(
                portraits[index - 1], empty, near_px, (1.5 * near_px, height / 2)
            ).image
        midpoint = (
            trial.random.uniform(3.5 * near_px * (index % 2) + 40, width - 40),
            trial.random.uniform(40, height - 60),
        )
        after = scenes.paste_head(portrait, before, _DISTANT_EYE_DISTANCE_PX, midpoint)
        faces = filter(None, _track_arrival(trial, before, after, 1 + index // 4, _RANGE_TIMEOUT_FRAMES))
        # The pupils are scored after the track has settled, or at the timeout if that is earlier.
        first_faces = list(islice(faces, 5))
        found.append(bool(first_faces))
        located.append(bool(first_faces) and is_located(first_faces[-1], after))
        if index % 2 == 0:
            near = scenes.paste_head(
                portrait, empty, trial.random.uniform(0.4, 1.2) * near_px, (width / 2, height / 2)
            )
            near_delays_ms.append(_measure_delay_ms(trial, empty, near, 1 + index // 4))
    return [
        *map(compute_percentage, (found, located)),
        compute_percentage(ms <= 200 for ms in near_delays_ms),
    ]


def measure_false_tracks(trial: Trial) -> list[float]:
    """Return the rates of face-free 2 s streams with a face in any frame, at 720p and 1080p."""
    images = [image.decode_gray() for image in trial.samples.subsample(trial.samples.read_face_free(), 100)]
    return [
        compute_percentage(
            any(trial.track(_add_noise(trial, [cv2.resize(image, size)] * _RANGE_TIMEOUT_FRAMES)))
            for image in images
        )
        for size in (scenes.HD, scenes.FULL_HD)
    ]


def measure_noise_frames(trial: Trial) -> list[float]:
    """Return the rate of noise-only frames with a face, when they follow frames of a tracked face."""
    outcomes: list[list[Face]] = []
    for index, portrait in enumerate(trial.samples.read_portraits(40)):
        unlit = np.full(portrait.image.shape, (4, 16, 60, 128)[index % 4], np.uint8)
        noise = [scenes.add_noise(unlit, trial.random.uniform(1, 8), trial.random) for _ in range(10)]
        outcomes += islice(trial.track([portrait.image] * 3 + noise), 3, None)
    return [compute_percentage(outcomes)]


def measure_distant_clips(trial: Trial) -> list[float]:
    """Return the rate of frames with exactly one face, in three clips of one distant person."""
    clips = trial.samples.subsample(sorted(trial.samples.get_test_path("video").glob("far_*")))
    results = (faces for clip in clips for faces in trial.track(footage.read_frames(clip)))
    return [compute_percentage(len(faces) == 1 for faces in results)]


def _add_noise(trial: Trial, images: Iterable[Pixels]) -> Iterator[Pixels]:
    # A separate generator, so that a stream that one detector ends early does not change the next stream.
    return scenes.add_stream_noise(images, np.random.default_rng(trial.random.integers(2**31)))


def _track_subject(trial: Trial, stream: Iterable[Portrait]) -> Iterator[Face | None]:
    portraits, labels = tee(stream)
    return map(match_face, labels, trial.track(_add_noise(trial, (each.image for each in portraits))))


def _track_centers(trial: Trial, stream: Iterable[Portrait]) -> Pixels:
    """Return the pupils after settling, as frames x eyes x (x, y), with NaN where the face was missed."""
    missed = ((math.nan, math.nan),) * 2
    centers = [
        (face.right_eye.center, face.left_eye.center) if face else missed
        for face in _track_subject(trial, stream)
    ]
    return np.array(centers[_SETTLING_FRAMES:])
