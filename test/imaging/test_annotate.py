import math
from dataclasses import replace

import numpy as np
import pytest

from eye_detection_ros import Box, Eye, EyeState, Face, Gaze, HeadPose, Lids, Point
from eye_detection_ros.driver import (
    Attention,
    Closure,
    DriverState,
    DriverWarning,
    Visibility,
    WarningCause,
    WarningLevel,
)
from eye_detection_ros.geometry import compute_gaze_direction, compute_head_direction
from eye_detection_ros.imaging.annotate import STATE_COLORS, annotate, build_overlay
from eye_detection_ros.imaging.frame import Frame
from eye_detection_ros.interaction import Target
from eye_detection_ros.pipeline import FrameResult
from eye_detection_ros.results import UNKNOWN_VECTOR


def build_eye(x, y, state=EyeState.OPEN):
    center = Point(x, y)
    return Eye(center, Box.from_center(center, 60, 40), state, 1.0, 1.0, Lids(center, center, center, center))


FACE = Face(7, Box(40, 60, 300, 300), 1.0, build_eye(130.5, 180.25), build_eye(250, 180, EyeState.CLOSED))
BLACK = Frame(np.zeros((400, 400), np.uint8))


def test_the_center_is_drawn_at_its_sub_pixel_position():
    weights = annotate(BLACK, [FACE])[170:191, 120:141].sum(axis=2)
    y, x = (np.average(grid, weights=weights) for grid in np.mgrid[170:191, 120:141])

    assert (x, y) == pytest.approx(FACE.right_eye.center, abs=0.2)


def test_a_region_has_the_color_of_its_state():
    canvas = annotate(BLACK, [FACE])

    assert tuple(canvas[160, 130]) == STATE_COLORS[EyeState.OPEN]
    assert tuple(canvas[160, 250]) == STATE_COLORS[EyeState.CLOSED]


def test_the_frame_is_not_modified(color_image):
    pixels = color_image.copy()

    assert not np.array_equal(annotate(Frame.from_array(pixels), [FACE]), color_image)
    assert np.array_equal(pixels, color_image)
    assert np.array_equal(annotate(Frame.from_array(pixels), []), color_image)


@pytest.mark.parametrize("x", [math.nan, math.inf, -1e12, 1e12])
def test_an_unknown_or_distant_eye_is_omitted(x):
    canvas = annotate(BLACK, [replace(FACE, right_eye=build_eye(x, 180))])

    assert not canvas[150:210, 90:170].any()
    assert canvas[150:210, 210:290].any()


def build_result(stamp_ns=1_500_000_000, driver_id=0, **fields):
    state = DriverState(
        stamp_ns, stamp_ns, driver_id, Visibility.VISIBLE, Closure.SLEEP, Attention.UNKNOWN, closure_s=3.2
    )
    return FrameResult(stamp_ns, 400, 400, [FACE], (), state, **fields)


def get_texts(faces, result, **options):
    return [text.text for text in build_overlay(faces, 400, 400, result=result, **options).texts]


def test_the_gaze_and_the_head_axis_point_along_their_3d_directions():
    face = replace(FACE, head_pose=HeadPose(0.5, -0.3, 0.4), gaze=Gaze(-0.2, 0.3))
    *_, forward, gaze = (line for line in build_overlay([face], 400, 400).lines if not line.is_closed)

    assert gaze.points[0] == face.right_eye.center
    for line, (x, y, _) in ((forward, compute_head_direction(face)), (gaze, compute_gaze_direction(face))):
        offset_x, offset_y = np.subtract(line.points[1], line.points[0])
        assert math.atan2(offset_y, offset_x) == pytest.approx(math.atan2(y, x))


def test_a_sleep_alarm_shows_the_driver_the_warning_the_zone_and_the_time():
    warning = DriverWarning(WarningLevel.WARNING, WarningCause.SLEEP, gaze_zone="lap")
    result = build_result(1_700_000_012_250_000_000, FACE.id, warning=warning, speed_m_s=25.0)

    passenger, driver, *status = get_texts(
        [replace(FACE, id=8), FACE], result, start_ns=1_700_000_000 * 10**9
    )

    assert ("driver" in passenger, "driver" in driver) == (False, True)
    for expected in ("WARNING: sleep", "lap", "3.2 s", "+12.250 s", "2023-11-14 22:13:32.250", "90 km/h"):
        assert expected in " ".join(status)


def test_without_driver_monitoring_the_target_is_shown_and_no_warning():
    result = build_result(target=Target(FACE.id, Point(0, 0), UNKNOWN_VECTOR, eye_contact=True))

    label, time = get_texts([FACE], result)

    assert "target, eye contact" in label
    assert time == "1.500 s"


def test_each_warning_level_is_drawn_in_its_own_color():
    results = [build_result(driver_id=1, warning=DriverWarning(level)) for level in WarningLevel]

    assert len({tuple(annotate(BLACK, [], result=result)[10, 0]) for result in results}) == len(WarningLevel)


@pytest.mark.parametrize("stamp_ns", [-1, 0, 2**63 - 1])
def test_any_stamp_is_drawn_on_a_tiny_image(stamp_ns):
    canvas = annotate(Frame(np.full((3, 3), 99, np.uint8)), [FACE], result=build_result(stamp_ns, FACE.id))

    assert canvas.shape == (3, 3, 3)
    assert (canvas != 99).any()
