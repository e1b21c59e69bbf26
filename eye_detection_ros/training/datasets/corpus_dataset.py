"""Builds a `TrainingDataset` from the corpus's published labels and the teacher labels."""

import math
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
import torch

from eye_detection_ros.detection.networks.aligner import Aligner
from eye_detection_ros.detection.networks.crop_geometry import LOWER_LID, PUPIL, UPPER_LID
from eye_detection_ros.imaging.frame import Frame, Pixels
from eye_detection_ros.results import ComplexPoint
from eye_detection_ros.training.datasets import teacher_labels as teacher
from eye_detection_ros.training.datasets.corpus import (
    FAIRFACE_IOD_PX,
    FAIRFACE_ORIGIN_PX,
    CorpusImage,
    is_reserved_fairface_image,
    read_corpus_set,
    read_image_files,
)
from eye_detection_ros.training.datasets.image_store import ImageStore
from eye_detection_ros.training.datasets.records import (
    PUBLISHED_WEIGHT,
    FaceRecord,
    FaceTable,
    TrainingDataset,
)

# Width of an image of each single-eye set.
_EYE_CROP_WIDTHS_IOD = {"nir_eyes": 1 / 1.3, "visible_eyes": 1 / 1.5}
_PUPIL_SETS = ("muct", "london")
_MIN_IOD_PX = 10.0
_MIN_READABLE_IOD_PX = 28.0
_MAX_LABEL_DISAGREEMENT_IOD = 0.3
# The landmark teacher leaves a gap between closed eyelids, so an eye is open only if both limits hold.
_MIN_OPEN_GAP_IOD = 0.075
_MAX_OPEN_BLINK_SCORE = 0.45
# Head yaw away from an eye: up to the first it is visible, and from the second it is hidden.
_VISIBLE_YAW_DEG = 38
_HIDDEN_YAW_DEG = 56
_MAX_NEAR_EYE_YAW_DEG = 50
# The subjects of `head_pose` also turned their eyes. Head rotation per nominal angle, fitted to the teacher.
_HEAD_YAW_PER_PAN = 0.75
_HEAD_PITCH_PER_TILT = 0.38
# The gaze teacher saturates: it reports 22 degrees of pitch at a nominal 30, and 26 at 60.
_GAZE_PITCH_KNEE_RAD = math.radians(18)
_GAZE_PITCH_EXPANSION = 1.5
_MAX_GAZE_PITCH_RAD = math.radians(50)
_DOWNCAST_EYE_PITCH_RAD = math.radians(-22)
# The teacher's gaze spread at which a label has half the weight.
_HALF_WEIGHT_SPREAD_RAD = 0.2
_NOISE_IMAGE_PERIOD = 4


class _TeacherFace(NamedTuple):
    labels: teacher.TeacherLabels
    label_index: int


def load_corpus_dataset(
    data_directory: Path,
    fairface_directory: Path,
    labels_directory: Path,
    aligner: Aligner,
    device: torch.device,
    *,
    split: str = "train",
    stride: int = 1,
) -> TrainingDataset:
    """Load every `stride`-th image of one `split`.

    `aligner` locates the faces that the landmark teacher missed.

    Raises:
        InputError: If a set or its teacher labels cannot be read.
    """
    labels = {
        name: teacher.TeacherLabels.load(labels_directory, name)
        for name in (*teacher.FACE_SETS, teacher.FAIRFACE_EXTRA_SET)
    }
    sets = {
        name: read_corpus_set(data_directory, name) for name in (*teacher.FACE_SETS, *_EYE_CROP_WIDTHS_IOD)
    }
    sets["fairface"] = [image for image in sets["fairface"] if not is_reserved_fairface_image(image.name)]
    extra_names = labels[teacher.FAIRFACE_EXTRA_SET].image_names.tolist()
    sets[teacher.FAIRFACE_EXTRA_SET] = read_image_files(
        fairface_directory, teacher.FAIRFACE_EXTRA_SET, extra_names
    )
    sets["no_faces"] = read_corpus_set(data_directory, "no_faces")
    grays: list[Pixels] = []
    records: list[FaceRecord] = []
    groups = {}
    for name, all_images in sets.items():
        images = [image for image in all_images if image.split == split][::stride]
        first_record, first_image = len(records), len(grays)
        with ThreadPoolExecutor() as pool:
            grays.extend(pool.map(CorpusImage.decode_gray, images))
        if name in labels:
            records.extend(_build_face_records(images, grays, first_image, labels[name], aligner))
        elif name in _EYE_CROP_WIDTHS_IOD:
            records.extend(
                _build_eye_crop_record(image, index, grays[index])
                for index, image in enumerate(images, first_image)
            )
        groups[name] = torch.arange(first_record, len(records), device=device)
    # The last set has no faces. Its original images are sampled twice as often as each variant.
    originals = range(first_image, len(grays))
    generator = np.random.default_rng(0)
    for index in originals:
        grays.extend(_generate_background_variants(grays[index], index, generator))
    backgrounds = torch.tensor([*originals, *range(first_image, len(grays))], device=device)
    return TrainingDataset(
        ImageStore(grays, device), FaceTable.from_records(records, device), groups, backgrounds
    )


def _generate_background_variants(gray: Pixels, index: int, generator: np.random.Generator) -> list[Pixels]:
    """Return the negative of `gray`, a version with face-like symmetry, and at times pure sensor noise."""
    strips = np.array_split(gray.T if index % 2 else gray, 3 + index % 5, axis=1)
    variants = [255 - gray, np.hstack([half for strip in strips for half in (strip, strip[:, ::-1])])]
    if index % _NOISE_IMAGE_PERIOD == 0:
        noise = cv2.GaussianBlur(generator.normal(size=(320, 320)), (0, 0), generator.uniform(0.3, 2.5))
        level, deviation = 2 ** generator.uniform(1, 7.5), 2 ** generator.uniform(1, 6)
        variants.append((level + noise * deviation / noise.std()).clip(0, 255).astype(np.uint8))
    return variants


def _build_face_records(
    images: Sequence[CorpusImage],
    grays: Sequence[Pixels],
    first_image: int,
    labels: teacher.TeacherLabels,
    aligner: Aligner,
) -> list[FaceRecord]:
    keys = zip(labels.image_names.tolist(), labels.row_indices.tolist(), strict=True)
    label_indices = {key: index for index, key in enumerate(keys)}
    records, published_pupils = [], []
    for image_index, image in enumerate(images, first_image):
        for row in range(len(image.rows)):
            approximate = _build_approximate_record(image, row, image_index)
            label_index = label_indices.get((image.name, row))
            record = None
            if label_index is not None:
                record = _build_teacher_record(
                    image, image_index, _TeacherFace(labels, label_index), approximate
                )
            if record is None and approximate:
                record = _refine_with_aligner(approximate, image, grays[image_index], aligner)
            if record and abs(record.axis) >= _MIN_IOD_PX:
                _apply_published_labels(record, image)
                records.append(record)
                published_pupils.append(_get_published_eyes(image, record.origin, record.axis))
    if records and images[0].set_name in _PUPIL_SETS:
        _merge_published_pupils(records, np.array(published_pupils))
    return records


def _build_approximate_record(image: CorpusImage, row: int, image_index: int) -> FaceRecord | None:
    """Return the face's position from a published box, or from FairFace's alignment."""
    x, y, width, height = image.get_numbers("box_x", "box_y", "box_width", "box_height", row=row)
    if not math.isnan(x):
        return FaceRecord(
            image_index, complex(x + width / 2, y + 0.36 * height), complex(0.22 * (width + height))
        )
    if image.set_name.startswith("fairface"):
        return FaceRecord(image_index, FAIRFACE_ORIGIN_PX, complex(FAIRFACE_IOD_PX))
    return None


def _refine_with_aligner(
    record: FaceRecord, image: CorpusImage, gray: Pixels, aligner: Aligner
) -> FaceRecord | None:
    face = aligner.align(Frame(gray), record.origin, record.axis, min_confidence=0.0)
    if face.confidence < 0.5 or abs(face.origin - record.origin) > abs(record.axis):
        return record if image.set_name == "masked_scenes" else None
    refined = FaceRecord(record.image_index, face.origin, face.axis, position_weight=0.5)
    centers = (np.array([face.image_left, face.image_right]) - face.origin) / face.axis
    refined.landmarks += (centers - [-0.5, 0.5])[:, None]
    return refined


def _build_teacher_record(
    image: CorpusImage, image_index: int, face: _TeacherFace, approximate: FaceRecord | None
) -> FaceRecord | None:
    """Return None if the teacher contradicts a published position, which suggests another face."""
    labels, index = face
    origin, axis = teacher.compute_face_frame(labels.landmarks[index])
    points = (labels.landmarks[index][..., :2] @ (1, 1j) - origin) / axis
    record = FaceRecord(image_index, origin, axis, np.array([_get_eye_landmarks(eye) for eye in points]))
    disagreement = np.abs(_get_published_eyes(image, origin, axis) - record.landmarks[:, PUPIL]).max()
    if disagreement > _MAX_LABEL_DISAGREEMENT_IOD or (
        approximate and abs(origin - approximate.origin) > abs(approximate.axis)
    ):
        return None
    record.position_weight = 1.0
    record.face_points = np.array([points[0, teacher.NOSE_TIP], *points[:, teacher.MOUTH_CORNER]])
    record.pose = labels.head_pose_rad[index].astype(float)
    away_deg = math.degrees(record.pose[0]) * np.array([1, -1])
    is_in_view = (away_deg <= _VISIBLE_YAW_DEG) & (away_deg >= -_MAX_NEAR_EYE_YAW_DEG)
    # In the other sets, glasses may be sunglasses.
    if image.set_name in (*_PUPIL_SETS, "head_pose", "sunglasses") or image.rows[0].get("glasses") == "0":
        record.hidden[is_in_view] = 0
    gaps = (record.landmarks[:, LOWER_LID] - record.landmarks[:, UPPER_LID]).imag
    if labels.blink_scores[index].mean() < _MAX_OPEN_BLINK_SCORE:
        record.closed[is_in_view & (gaps >= _MIN_OPEN_GAP_IOD)] = 0
    if abs(axis) >= _MIN_READABLE_IOD_PX:
        record.lid_weight[:] = record.pupil_weight[:] = away_deg <= _MAX_NEAR_EYE_YAW_DEG
        yaw, pitch = labels.gaze_rad[index].tolist()
        pitch += math.copysign(_GAZE_PITCH_EXPANSION * max(abs(pitch) - _GAZE_PITCH_KNEE_RAD, 0), pitch)
        record.gaze = np.array([yaw, np.clip(pitch, -_MAX_GAZE_PITCH_RAD, _MAX_GAZE_PITCH_RAD)])
        record.gaze_weight = 1 / (1 + float(labels.gaze_spread_rad[index] / _HALF_WEIGHT_SPREAD_RAD) ** 2)
    return record


def _get_eye_landmarks(eye: Pixels) -> list[ComplexPoint]:
    upper, lower = np.sort(eye[teacher.UPPER_LID]), np.sort(eye[teacher.LOWER_LID])
    center_x = (upper[0] + upper[-1]).real / 2
    lids = [complex(center_x, np.interp(center_x, lid.real, lid.imag)) for lid in (upper, lower)]
    return [upper[0], upper[-1], *lids, eye[teacher.IRIS_CENTER]]


def _get_published_eyes(image: CorpusImage, origin: ComplexPoint, axis: ComplexPoint) -> Pixels:
    """Return the two published eye positions in face coordinates, or NaN."""
    right_x, right_y, left_x, left_y = image.get_numbers("right_x", "right_y", "left_x", "left_y")
    return np.array([(eye - origin) / axis for eye in (complex(right_x, right_y), complex(left_x, left_y))])


def _apply_published_labels(record: FaceRecord, image: CorpusImage) -> None:
    labels = image.rows[0]
    if image.set_name == "head_pose":
        _apply_nominal_pose(record, *np.radians(image.get_numbers("pan_deg", "tilt_deg")))
    is_turned_away = math.degrees(record.pose[0]) * np.array([1, -1]) >= _HIDDEN_YAW_DEG
    if labels.get("sunglasses") == "1":
        record.hidden[:], record.closed[:] = 1, math.nan
    elif labels.get("note") == "downcast":
        record.hidden[:], record.closed[:], record.has_state_labels = 0, 0, True
        if not math.isnan(record.pose[1]):
            record.gaze[1] = max(
                min(record.gaze[1], record.pose[1] + _DOWNCAST_EYE_PITCH_RAD), -_MAX_GAZE_PITCH_RAD
            )
    elif labels.get("right_state"):
        states = np.array([labels["right_state"], labels["left_state"]])
        record.hidden[:], record.has_state_labels = states == "hidden", True
        record.closed[:] = np.where(states == "hidden", math.nan, states == "closed")
    record.hidden[is_turned_away] = 1


def _apply_nominal_pose(record: FaceRecord, pan_rad: float, tilt_rad: float) -> None:
    """Complete the labels of a subject who looks at a marker in the direction `pan_rad`, `tilt_rad`."""
    pan_deg, tilt_deg = round(math.degrees(abs(pan_rad))), round(math.degrees(tilt_rad))
    nominal = np.array([_HEAD_YAW_PER_PAN * pan_rad, _HEAD_PITCH_PER_TILT * tilt_rad])
    # The teacher saturates in profile.
    if pan_deg >= 75 or math.isnan(record.pose[0]):
        record.pose, record.gaze_weight = nominal, 0.0
    if abs(tilt_deg) >= 30:
        record.gaze[1] = np.clip(tilt_rad, -_MAX_GAZE_PITCH_RAD, _MAX_GAZE_PITCH_RAD)
    if tilt_deg <= -30 and pan_deg <= 60:
        record.closed[:], record.has_state_labels = 0, True


def _merge_published_pupils(records: Sequence[FaceRecord], published: Pixels) -> None:
    """Average the published pupils with the teacher's, after removing the median offset between the two."""
    offsets = published - np.array([record.landmarks[:, PUPIL] for record in records])
    offsets -= np.nanmedian(offsets.real, axis=0) + 1j * np.nanmedian(offsets.imag, axis=0)
    for record, offset in zip(records, offsets, strict=True):
        if np.isfinite(offset).all():
            # A large disagreement is the teacher's error.
            record.landmarks[:, PUPIL] += np.where(np.abs(offset) < 0.05, offset / 2, offset)
            record.pupil_weight[:] = PUBLISHED_WEIGHT


def _build_eye_crop_record(image: CorpusImage, image_index: int, gray: Pixels) -> FaceRecord:
    height, width = gray.shape
    iod_px = width / _EYE_CROP_WIDTHS_IOD[image.set_name]
    pupil = complex(*image.get_numbers("pupil_x", "pupil_y"))
    has_pupil = not math.isnan(pupil.real)
    center = complex(width / 2, 0.55 * height)
    center = (center + pupil) / 2 if has_pupil else center
    record = FaceRecord(image_index, center + iod_px / 2, complex(iod_px), is_eye_crop=True)
    record.closed[0] = image.rows[0]["state"] == "closed"
    # A strong reflection may or may not hide the eye.
    record.hidden[0] = math.nan if image.rows[0].get("reflections") == "2" else 0
    if has_pupil:
        record.landmarks[0, PUPIL] = (pupil - record.origin) / record.axis
        # These labels scatter by a fifth of the iris diameter, so relabelling may replace them.
        record.pupil_weight[0] = 0.5
    return record
