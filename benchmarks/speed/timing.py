"""Times detectors in alternating blocks on the same frames, so that all of them see the same machine load."""

import time
from collections.abc import Callable, Iterator, Sequence, Sized
from itertools import islice
from typing import Any

import numpy as np

from eye_detection_ros.imaging.frame import Pixels

WARM_UP_FRAME_COUNT = 15
_BLOCK_FRAME_COUNT = 25

BlockTimer = Callable[[Sequence[Pixels]], tuple[float, int]]
"""Processes a block of images, and returns the CPU seconds of all threads and the number of faces."""


def make_block_timer(prepare: Callable[[Pixels], Any], process: Callable[[Any], Sized]) -> BlockTimer:
    """Return a timer of `process`. `prepare` converts an image to its input, and is not timed."""

    def time_block(images: Sequence[Pixels]) -> tuple[float, int]:
        inputs = list(map(prepare, images))
        start_s = time.process_time()
        face_count = sum(len(process(each)) for each in inputs)
        return time.process_time() - start_s, face_count

    return time_block


def time_interleaved(timers: Sequence[BlockTimer], images: Iterator[Pixels]) -> Pixels:
    """Return a row for each timer: CPU seconds, faces and frames, after the warm-up frames."""
    warm_up_images = list(islice(images, WARM_UP_FRAME_COUNT))
    for timer in timers:
        timer(warm_up_images)
    totals, order = np.zeros((len(timers), 3)), list(range(len(timers)))
    while block := list(islice(images, _BLOCK_FRAME_COUNT)):
        for index in order:
            totals[index] += (*timers[index](block), len(block))
        order.reverse()
    return totals
