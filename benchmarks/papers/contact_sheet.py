"""Contact sheets of detected eye regions, for the visual inspection by which both papers judged them."""

from collections.abc import Mapping
from pathlib import Path

import cv2
import numpy as np

from benchmarks.papers.scoring import Case, FaceScore
from eye_detection_ros import Box
from eye_detection_ros.detection.classical.locator import ClassicalEyeLocator
from eye_detection_ros.detection.classical.windows import PatchTransform
from eye_detection_ros.errors import OutputError

_FACE_COUNT = 200
_COLUMN_COUNT = 10
_TILES_PER_SHEET = 100
_TILE_WIDTH = 180
_TILE_HEIGHT = 90
_GREEN = (0, 255, 0)


def write_contact_sheets(
    locator: ClassicalEyeLocator, scores: Mapping[Case, FaceScore], directory: Path
) -> None:
    """Write numbered tiles of 200 evenly spaced detected faces, and list those that fail the region rule.

    The tiles do not show the rule's result, so that it cannot bias the inspection.
    """
    detected = [(case, case.face) for case in scores if case.face]
    count = min(_FACE_COUNT, len(detected))
    tiles, failures = [], []
    for index in range(count):
        case, face = detected[index * len(detected) // count]
        eye_band = Box(face.x, face.y + 0.13 * face.height, face.width, face.height / 2)
        transform = PatchTransform.from_box(eye_band, _TILE_WIDTH, _TILE_HEIGHT)
        gray = cv2.equalizeHist(transform.crop_frame(case.frame, _TILE_WIDTH, _TILE_HEIGHT))
        tile = cv2.cvtColor(gray, cv2.COLOR_GRAY2BGR)
        for _, (x, y, width, height) in locator.locate(case.frame, face):
            corners = np.rint([transform.to_patch((x, y)), transform.to_patch((x + width, y + height))])
            top_left, bottom_right = corners.astype(int).tolist()
            cv2.rectangle(tile, top_left, bottom_right, _GREEN)
        cv2.putText(tile, str(index), (1, 11), cv2.FONT_HERSHEY_PLAIN, 0.9, (0, 255, 255))
        tiles.append(tile)
        if not scores[case].has_correct_regions:
            failures.append(index)
    tiles += [np.zeros((_TILE_HEIGHT, _TILE_WIDTH, 3), np.uint8)] * (-count % _TILES_PER_SHEET)
    try:
        directory.mkdir(parents=True, exist_ok=True)
        for start in range(0, count, _TILES_PER_SHEET):
            row_starts = range(start, start + _TILES_PER_SHEET, _COLUMN_COUNT)
            sheet = np.vstack([np.hstack(tiles[index : index + _COLUMN_COUNT]) for index in row_starts])
            (directory / f"{locator.NAME}_{start:03}.png").write_bytes(
                cv2.imencode(".png", sheet)[1].tobytes()
            )
        (directory / f"{locator.NAME}_rule_failures.txt").write_text(f"{failures}\n")
    except OSError as error:
        raise OutputError(f"cannot write to --contact-sheets {directory}: {error.strerror}") from error
