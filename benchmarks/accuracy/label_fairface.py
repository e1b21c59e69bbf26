"""Selects the FairFace validation images for the accuracy benchmark, and labels their head pose.

Usage: python -m benchmarks.accuracy.label_fairface FAIRFACE_DIR MODEL_DIR

The pose is from Intel's head pose network on the published crop, averaged with the mirror image, so the
selection depends on no face detector. Existing eye-state labels are kept.
"""

import argparse
import csv
import math
from collections import Counter
from pathlib import Path

import cv2

from benchmarks.accuracy import fairface
from benchmarks.accuracy.landmarker import load_intel_network

_INPUT_SIZE = (60, 60)
_MAX_ANGLE_DEG = 45
# A cap on each combination of race and age keeps the two factors nearly independent.
_MAX_IMAGES_PER_CELL = 70


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("fairface_dir", type=Path)
    parser.add_argument("model_dir", type=Path)
    arguments = parser.parse_args()
    network = load_intel_network(arguments.model_dir, "head-pose-estimation-adas-0001")
    states = {label.image: label.state for label in fairface.read_labels() if label.state != "open"}
    counts: Counter[tuple[str, str]] = Counter()
    rows = []
    for name, cell in fairface.read_groups(arguments.fairface_dir).items():
        if counts[cell] == _MAX_IMAGES_PER_CELL:
            continue
        image = cv2.imread(str(arguments.fairface_dir / "val" / name))
        assert image is not None
        crop = cv2.resize(image, _INPUT_SIZE, interpolation=cv2.INTER_AREA)
        plain, mirrored = (network(cv2.dnn.blobFromImage(each)) for each in (crop, cv2.flip(crop, 1)))
        # Intel's signs are opposite to those of `HeadPose`.
        yaw_deg = (mirrored["angle_y_fc"] - plain["angle_y_fc"]).item() / 2
        pitch_deg = -(mirrored["angle_p_fc"] + plain["angle_p_fc"]).item() / 2
        if math.hypot(yaw_deg, pitch_deg) <= _MAX_ANGLE_DEG:
            counts[cell] += 1
            rows.append((name, round(yaw_deg, 1), round(pitch_deg, 1), states.get(name, "")))
    with fairface.LABELS_PATH.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file, lineterminator="\n").writerows([fairface.FaceLabel._fields, *rows])


if __name__ == "__main__":
    main()
