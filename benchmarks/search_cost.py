"""Measures the CPU time of `EyeDetector.track` with a fixed and with a moving camera, beside Face Mesh.

The search skips unchanged regions, so a cluttered scene that moves everywhere is its worst case.
"""

import time
from collections.abc import Iterator
from contextlib import closing
from itertools import product

import cv2
import numpy as np

from benchmarks import footage, options, report
from benchmarks.accuracy import scenes
from benchmarks.accuracy.trial import Samples
from benchmarks.peer import MediaPipePeer, to_rgb
from eye_detection_ros import Config, EyeDetector
from eye_detection_ros.imaging.frame import Pixels

_SIZES = {"480p": scenes.VGA, "720p": scenes.HD, "1080p": scenes.FULL_HD}
_SCENE_COUNT = 4
_FRAME_COUNT = 120
_PAN_PX_PER_FRAME = 2
# Face Mesh's time hardly varies, so it runs on a subset of the frames.
_PEER_FRAME_COUNT = 25


def render_frames(
    samples: Samples, scene_index: int, size: tuple[int, int], *, has_face: bool, is_moving: bool
) -> Iterator[Pixels]:
    """Yield BGR frames of a photograph that pans if `is_moving`, behind a still head if `has_face`."""
    width, height = size
    panorama = cv2.resize(samples.textures[scene_index], (width + _PAN_PX_PER_FRAME * _FRAME_COUNT, height))
    portrait = list(samples.read_portraits(_SCENE_COUNT))[scene_index]
    iod_px, midpoint = height / 7, (width / 2, 0.4 * height)
    head = scenes.position_face(portrait, iod_px, midpoint, size=size).image
    region = np.s_[
        round(midpoint[1] - 1.6 * iod_px) : round(midpoint[1] + 2 * iod_px),
        round(midpoint[0] - 1.3 * iod_px) : round(midpoint[0] + 1.3 * iod_px),
    ]
    for index in range(_FRAME_COUNT):
        left = index * _PAN_PX_PER_FRAME * is_moving
        image = panorama[:, left : left + width].copy()
        if has_face:
            image[region] = head[region]
        yield to_rgb(image)


def time_stream(
    frames: Iterator[Pixels], config: Config, *, with_peer: bool
) -> tuple[list[float], list[float]]:
    """Return the CPU milliseconds of each frame but the first, for this package and for Face Mesh."""
    detector, times_ms, peer_times_ms, peer_images = EyeDetector(config), [], [], []
    for index, image in enumerate(frames):
        start_s = time.process_time()
        detector.track(image, footage.get_stamp_ns(index))
        times_ms.append(1000 * (time.process_time() - start_s))
        if with_peer and index < _PEER_FRAME_COUNT:
            peer_images.append(image)
    if with_peer:
        with closing(MediaPipePeer()) as peer:
            for image in peer_images:
                start_s = time.process_time()
                peer.compute_meshes(image)
                peer_times_ms.append(1000 * (time.process_time() - start_s))
    return times_ms[1:], peer_times_ms[1:]


def main() -> None:
    arguments, config = options.parse_arguments(options.create_parser("search_cost", __doc__, _SIZES))
    samples, lines = Samples(arguments.data, held_out=True, limit=None), []
    for name, has_face, is_moving in product(arguments.rows, (False, True), (False, True)):
        times_ms, peer_times_ms = [], []
        for index in range(_SCENE_COUNT):
            frames = scenes.add_stream_noise(
                render_frames(samples, index, _SIZES[name], has_face=has_face, is_moving=is_moving),
                np.random.default_rng(index),
            )
            ours, peer = time_stream(frames, config, with_peer=not arguments.no_peer)
            times_ms += ours
            peer_times_ms += peer
        mean_ms, peer_ms = float(np.mean(times_ms)), float(np.median(peer_times_ms or [np.nan]))
        title = f"{name}, {'1 face' if has_face else 'no face'}, {'moving' if is_moving else 'fixed'} camera"
        values_ms = mean_ms, float(np.percentile(times_ms, 99)), peer_ms
        lines.append(
            [
                title,
                *(report.format_value(value, "ms", 2) for value in values_ms),
                report.format_value(peer_ms / mean_ms, "", 1),
            ]
        )
    header = ["Search cost per frame", "Mean", "99th percentile", "Face Mesh", "Speed-up"]
    report.publish_blocks({header[0]: report.format_table(header, lines)}, arguments.page)


if __name__ == "__main__":
    main()
