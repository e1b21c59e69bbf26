import math

import numpy as np
import pytest

from benchmarks.speed import api
from benchmarks.speed.comparison import BenchmarkRun, Comparison
from benchmarks.speed.image_messages import TYPES, get_type_name, replace_stamp, serialize_image
from benchmarks.speed.streams import Stream
from eye_detection_ros import Config


@pytest.mark.parametrize(
    ("ours", "peer", "expected_status"),
    [(0.5, 3.0, "6: met"), (0.504, 3.0, "6: **missed**"), (0.5, math.nan, "")],
)
def test_the_status_comes_from_the_unrounded_ratio(ours, peer, expected_status):
    assert Comparison("a frame", ours, peer, goal=6).format_cells()["Goal"] == expected_status


def test_a_restamped_message_keeps_its_pixels(portrait):
    message = replace_stamp(serialize_image(portrait, 0, jpeg=False), 5_000_000_007)
    image = TYPES.deserialize_cdr(message, get_type_name(jpeg=False))
    assert (image.header.stamp.sec, image.header.stamp.nanosec) == (5, 7)
    assert np.array_equal(image.data.reshape(portrait.shape), portrait[..., ::-1])


@pytest.mark.slow
@pytest.mark.parametrize(
    "stream", [Stream(), Stream(jpeg=True), Stream(faces=4), Stream(subject="narrow eyes")], ids=str
)
def test_the_timed_streams_show_the_faces_that_they_claim(data_dir, stream):
    comparison = api.measure_stream(BenchmarkRun(data_dir, Config(), with_peer=False), stream, 8)
    assert comparison.remark == "100%"
    assert comparison.ours > 0
