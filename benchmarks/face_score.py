"""Fits the face score on held-out training data, and prints the constants of detection/face_score.py."""

import argparse
import math
from collections.abc import Callable, Iterator
from itertools import cycle, islice, product
from pathlib import Path

import cv2
import numpy as np

from benchmarks.accuracy import fairface, occluders, scenes
from benchmarks.accuracy.scenes import Portrait
from benchmarks.accuracy.trial import Samples, has_pupils, to_portrait
from eye_detection_ros import Box, Config
from eye_detection_ros.detection.face_score import FaceFeatures
from eye_detection_ros.detection.face_search import (
    MIN_WEAK_LOGIT,
    SEARCH_PASSES,
    NetworkSearch,
    compute_min_iod_px,
)
from eye_detection_ros.detection.factory import DetectorComponents
from eye_detection_ros.detection.interfaces import BOX_SIDE_IN_EYE_DISTANCES
from eye_detection_ros.detection.networks.aligner import Alignment
from eye_detection_ros.detection.networks.model import to_logit
from eye_detection_ros.imaging.frame import Frame, Pixels

# The bias is set so that this fraction of the face-free images reaches the default `min_face_confidence`.
_FALSE_FACE_RATE = 0.001
_MAX_PROPOSALS_PER_SCAN = 8
_FACE_FREE_WIDTHS_PX = (400, 640, 960)
_L2_PENALTY = 1.0
_NEWTON_STEP_COUNT = 30

FaceImage = tuple[Pixels, Box]
"""An image, and the approximate box of one face in it."""


def list_face_images(samples: Samples) -> Iterator[FaceImage]:
    """Yield degraded portraits, web faces, profiles, masks and sunglasses."""
    random = np.random.default_rng(1)
    degradations: list[Callable[[Portrait, scenes.RandomGenerator], Portrait]] = [
        scenes.make_distant,
        scenes.add_veil,
        scenes.reduce_light,
        scenes.apply_side_light,
        scenes.apply_backlight,
        scenes.apply_motion_blur,
        scenes.crop_at_brow,
        scenes.degrade_resolution,
        lambda portrait, random: occluders.cover_eye(portrait, 0, samples.textures, random),
    ]
    portraits = [
        degrade(each, random) for each, degrade in zip(samples.read_portraits(), cycle(degradations))
    ]
    portraits += map(
        to_portrait, samples.subsample(list(filter(has_pupils, samples.read_held_out("web_faces"))), 300)
    )
    for portrait in portraits:
        side_px = BOX_SIDE_IN_EYE_DISTANCES * portrait.eye_distance_px
        yield portrait.image, Box.from_center(portrait.eyes.mean(axis=0).tolist(), side_px, side_px)
    for image in samples.subsample(samples.read_held_out("head_pose"), 200) + samples.read_held_out(
        "masked_scenes"
    ):
        yield image.decode_gray(), Box(*image.get_numbers("box_x", "box_y", "box_width", "box_height"))
    for image in samples.subsample(samples.read_held_out("fairface"), 300):
        pixels = fairface.pad_image(image.decode_gray())
        yield pixels, Box.from_center((pixels.shape[1] / 2, pixels.shape[0] / 2), 180, 180)
    for image in samples.read_held_out("sunglasses"):
        yield image.decode_gray(), Box(0, 20, 128, 80)


def list_face_free_images(samples: Samples) -> Iterator[Pixels]:
    """Yield each held-out face-free image at several sizes, and in two orientations."""
    for image in samples.read_face_free():
        pixels = image.decode_gray()
        for width, flip_code in product(_FACE_FREE_WIDTHS_PX, (1, -1)):
            scale = width / max(pixels.shape)
            interpolation = cv2.INTER_AREA if scale < 1 else cv2.INTER_LINEAR
            yield cv2.flip(
                cv2.resize(pixels, None, fx=scale, fy=scale, interpolation=interpolation), flip_code
            )


def list_candidates(
    search: NetworkSearch, image: Pixels, is_selected: Callable[[Alignment], bool]
) -> Iterator[FaceFeatures]:
    """Yield the features of each aligned proposal of every search pass that passes `is_selected`."""
    frame, analyzer = Frame.from_image(image), search.analyzer
    for search_pass in SEARCH_PASSES:
        for scan in search_pass.list_scans(compute_min_iod_px(analyzer.config, frame), 0, MIN_WEAK_LOGIT):
            for proposal in search.proposal_network.propose(frame, scan)[:_MAX_PROPOSALS_PER_SCAN]:
                face = analyzer.align(frame, proposal.origin, proposal.axis)
                if face and is_selected(face):
                    yield analyzer.compute_evidence(frame, face, proposal.logit)[0]


def _is_in_box(box: Box) -> Callable[[Alignment], bool]:
    return lambda face: (
        box.contains((face.origin.real, face.origin.imag))
        and 0.35 < BOX_SIDE_IN_EYE_DISTANCES * abs(face.axis) / box.width < 2
        and face.axis.real > 0
    )


def fit_logistic_model(positives: Pixels, negatives: Pixels) -> Pixels:
    """Return the feature weights of an L2-regularized logistic regression. Each row is one sample."""
    features = np.column_stack([np.vstack([positives, negatives]), np.ones(len(positives) + len(negatives))])
    labels = np.arange(len(features)) < len(positives)
    penalty = np.diag([_L2_PENALTY] * positives.shape[1] + [0.0])
    weights = np.zeros(features.shape[1])
    for _ in range(_NEWTON_STEP_COUNT):
        probabilities = 1 / (1 + np.exp(-features @ weights))
        hessian = features.T * (probabilities * (1 - probabilities)) @ features + penalty
        weights -= np.linalg.solve(hessian, features.T @ (probabilities - labels) + penalty @ weights)
    return weights[:-1]


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/benchmark face_score", description=__doc__)
    parser.add_argument("data", type=Path, help="the directory that holds train/")
    parser.add_argument("--network-dir", default="", help="other networks than the shipped ones")
    arguments = parser.parse_args()
    samples, config = (
        Samples(arguments.data, held_out=True, limit=None),
        Config(network_dir=arguments.network_dir),
    )
    search = DetectorComponents(config).face_search
    assert isinstance(search, NetworkSearch)
    faces = [
        list(islice(list_candidates(search, image, _is_in_box(box)), 1))
        for image, box in list_face_images(samples)
    ]
    clutter = [
        list(list_candidates(search, image, lambda _: True)) for image in list_face_free_images(samples)
    ]
    positives, negatives = (np.array([row for rows in each for row in rows]) for each in (faces, clutter))
    weights = fit_logistic_model(positives, negatives).round(3)
    maxima = [max((weights @ row for row in rows), default=-math.inf) for rows in clutter]
    threshold = sorted(maxima, reverse=True)[round(_FALSE_FACE_RATE * len(maxima))] + 0.01
    print(f"WEIGHTS = FaceFeatures({', '.join(map(str, weights))})")
    print(f"BIAS = {to_logit(config.min_face_confidence) - threshold:.2f}")
    print(
        f"# {len(negatives)} false candidates in {len(clutter)} images; {len(positives)} of {len(faces)} "
        f"faces were candidates, and {np.sum(positives @ weights >= threshold)} are accepted."
    )


if __name__ == "__main__":
    main()
