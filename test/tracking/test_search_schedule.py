"""Which scans a stream runs, and when."""

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from eye_detection_ros import Config
from eye_detection_ros.detection.networks.aligner import Alignment
from eye_detection_ros.imaging.frame import BayerFrame, Frame, make_color_converter
from eye_detection_ros.tracking.search_schedule import SearchSchedule

FRAME_NS = 33_333_333
TRACKED = Alignment(1.0, 400 + 400j, 500 + 400j, 100 + 0j, 0.0, 0.0)


def run_schedule(images, tracked=(), config=None):
    """Return the scans of each frame after the first."""
    first, *frames = map(Frame.from_image, images)
    schedule = SearchSchedule(first, config or Config(), 0)
    return [
        schedule.update(frame, tracked, index * FRAME_NS, FRAME_NS) for index, frame in enumerate(frames, 1)
    ]


def list_tile_scans(results):
    return [scan for scans in results for scan in scans if scan.tile]


def create_image(level=90, size=(1080, 1920)):
    return np.full(size, level, np.uint8)


@settings(max_examples=20)
@given(st.integers(650, 1920), st.integers(60, 1080), st.booleans())
def test_after_a_change_every_small_face_lies_inside_a_tile_within_2_s(width, height, is_tracking):
    images = [create_image(90, (height, width))] + [create_image(140, (height, width))] * 60
    results = run_schedule(images, [TRACKED._replace(axis=6 + 0j)] * is_tracking)
    covered = np.zeros((height, width), bool)
    margin_px = 32
    for scan in list_tile_scans(results):
        if scan.min_iod_px < 22:
            rows, columns = (
                slice(
                    span.start and span.start + margin_px, None if span.stop == end else span.stop - margin_px
                )
                for span, end in zip(scan.tile, (height, width), strict=True)
            )
            covered[rows, columns] = True
    assert covered.all()


def test_a_frame_scans_at_most_one_tile_even_if_everything_changes():
    images = [create_image(level) for level in range(0, 256, 16)]
    results = run_schedule(images * 10, [TRACKED])
    assert len(list_tile_scans(results)) > 20
    assert max(map(len, results)) == 1


def test_sensor_noise_and_a_tracked_heads_motion_trigger_no_scan():
    random = np.random.default_rng(0)
    images = [random.normal(90, 3, (720, 1280)).astype(np.uint8) for _ in range(5)]
    for index, image in enumerate(images):
        image[300:550, 350:550] = 40 * index
    assert not any(run_schedule(images * 20, [TRACKED]))


def test_a_local_change_triggers_only_the_tiles_that_contain_it():
    changed = create_image()
    changed[900:970, 1700:1750] = 140
    tiles = [scan.tile for scan in list_tile_scans(run_schedule([create_image()] + [changed] * 90))]
    assert tiles
    assert all(rows.stop > 900 and columns.stop > 1700 for rows, columns in tiles)


def test_an_unchanged_image_is_still_scanned_within_12_s():
    results = run_schedule([create_image()] * 360)
    assert any(scans and not scans[0].tile for scans in results[:60])
    assert list_tile_scans(results)


def test_a_large_minimum_size_needs_no_tiles():
    results = run_schedule(
        [create_image()] + [create_image(140)] * 60, config=Config(min_eye_distance_share=0.05)
    )
    assert {(scan.min_iod_px >= 96, scan.tile) for scans in results for scan in scans} == {(True, None)}


@pytest.mark.parametrize("start", [10, 11])
def test_a_bayer_tile_keeps_the_color_pattern(start):
    mosaic = np.tile(np.array([[200, 90], [90, 10]], np.uint8), (20, 20))
    frame = BayerFrame(mosaic, make_color_converter(cv2.COLOR_BayerBG2GRAY))
    region = np.s_[start:30, start:30]
    # OpenCV 4.5's vectorized and scalar demosaicing round differently.
    assert np.abs(frame.read_region(*region).gray().astype(int) - frame.gray()[region]).max() <= 1
