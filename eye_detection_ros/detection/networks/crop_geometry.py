"""Input geometry and output layout of the networks, shared by inference and training.

Lengths are in inter-ocular distances (IOD): the distance between the eye centers in a frontal view, which
does not shrink with head yaw. x runs along the eye line and y down the face. An eye center is the midpoint of
the two eye corners.
"""

from typing import NamedTuple

from eye_detection_ros.imaging.frame import Affine
from eye_detection_ros.results import ComplexPoint

FORMAT_VERSION = 2
"""Stored in each network file. Format 2 appends outputs to those of format 1 (release 0.1.0)."""


class CropGeometry(NamedTuple):
    """Size and scale of a crop, and the pixel at which its origin lies."""

    width: int
    height: int
    px_per_unit: float
    origin_x: float
    origin_y: float

    def to_image(self, origin: ComplexPoint, axis: ComplexPoint, *, mirrored: bool = False) -> Affine:
        """Return the crop-to-image transform. `origin` and `axis` (one unit along x) are in image pixels."""
        step = axis / self.px_per_unit
        step_x, step_y = -step if mirrored else step, step * 1j
        corner = origin - step_x * self.origin_x - step_y * self.origin_y
        return step_x.real, step_y.real, corner.real, step_x.imag, step_y.imag, corner.imag


# The input of every network is log(gray + LOG_OFFSET), centered and divided by its contrast + CONTRAST_FLOOR.
LOG_OFFSET = 8.0
CONTRAST_FLOOR = 0.02

FINDER_STRIDE_PX = 8
FINDER_WINDOW_PX = 15
"""Side of the window over which the proposal network's input is normalized."""
FINDER_SMALLEST_PX = 5.0
"""Each pyramid level covers faces whose IOD is between this value and twice this value."""
FINDER_OUTPUTS = 5
"""Per cell: the face logit, the offset to the midpoint of the eyes, and the axis, in strides."""

ALIGNER = CropGeometry(48, 48, 16.0, 23.5, 19.0)
ALIGNER_OUTPUTS = 14
"""The face logit, the image-left and image-right eye centers, log(scale), yaw, pitch, and the offsets from
`TYPICAL_FACE_POINTS`."""
TYPICAL_FACE_POINTS = (0.52j, -0.42 + 0.99j, 0.42 + 0.99j)
"""The nose tip and the image-left and image-right mouth corner, relative to the midpoint of the eyes."""

EYE = CropGeometry(40, 32, 52.0, 19.5, 16.5)
# Landmark indices. Their (x, y) pairs are the eye network's first outputs. Left and right refer to the crop.
LEFT_CORNER = 0
RIGHT_CORNER = 1
UPPER_LID = 2
LOWER_LID = 3
PUPIL = 4
# Indices of the eye network's other outputs.
LOG_ERROR = 10
CLOSED = 11
HIDDEN = 12
# Gaze yaw and pitch = offset + (HEAD_POSE_GAIN + gain) * head pose. One eye shows little of the head's pose.
GAZE_OFFSETS = slice(13, 15)
GAZE_GAINS = slice(15, 17)
EYE_OUTPUTS = 17
LOG_ERROR_OFFSET = -4.0
HEAD_POSE_GAIN = 0.6

EYE_PAIR = CropGeometry(88, 48, 48.0, 43.5, 23.5)
EYE_PAIR_OUTPUTS = 7
"""The closed logits and the hidden logits of the image-left and image-right eye, one unused output,
and the two eyelid gaps, which only training uses."""

EYE_WIDTH_IOD = 0.45
"""Typical distance between the corners of one eye."""
EYE_IMAGE_WIDTH_IOD = EYE_WIDTH_IOD / 0.6
"""Width of an image that shows a single eye."""
WIDE_OPEN_GAP_IOD = 0.19
"""The eyelid gap that maps to an openness of 1: the 99th percentile of the training faces."""
