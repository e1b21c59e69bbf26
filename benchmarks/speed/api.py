"""CPU time a frame through the Python API."""

import math
from collections.abc import Callable, Iterator, Sized
from contextlib import ExitStack, closing
from dataclasses import replace
from itertools import count, product
from types import SimpleNamespace

import numpy as np

from benchmarks import footage
from benchmarks.accuracy.trial import Samples
from benchmarks.peer import MediaPipePeer, decode_to_rgb, to_rgb
from benchmarks.speed.chain_worker import start_chain
from benchmarks.speed.comparison import BenchmarkRun, Comparison, format_coverage
from benchmarks.speed.streams import FULL_HD, HD, QVGA, UHD, VGA, Stream, to_jpeg
from benchmarks.speed.timing import WARM_UP_FRAME_COUNT, BlockTimer, make_block_timer, time_interleaved
from eye_detection_ros import EyeDetector
from eye_detection_ros.geometry.camera import Camera, Pinhole
from eye_detection_ros.imaging.annotate import annotate
from eye_detection_ros.imaging.decoder import ImageDecoder
from eye_detection_ros.imaging.frame import Frame, Pixels, identity
from eye_detection_ros.pipeline import Pipeline

# With this focal length, in image heights, the talking heads are at about this distance.
_FOCAL_LENGTH = 1.7
_DEPTH_MM = 600


def measure_goals(run: BenchmarkRun) -> Iterator[Comparison]:
    yield measure_stream(run, Stream(VGA), 1200, goal=10)
    yield measure_stream(run, Stream(FULL_HD), 600, goal=10)
    for subject in ("downcast eyes", "narrow eyes", "closed eyes", "sunglasses", "a lively head"):
        yield measure_stream(run, Stream(VGA, subject=subject), 600, goal=8)
    yield measure_stream(run, Stream(VGA, faces=0), 600, goal=4)
    yield measure_stream(run, Stream(FULL_HD, faces=0), 360, goal=2)
    yield measure_stream(run, Stream(VGA, jpeg=True), 600, goal=6)
    yield measure_stream(run, Stream(FULL_HD, jpeg=True), 400, goal=4)
    yield measure_stills(run, 400, goal=3)


def measure_other_streams(run: BenchmarkRun) -> Iterator[Comparison]:
    for stream in (Stream(QVGA), Stream(HD), Stream(UHD), Stream(VGA, faces=4), Stream(FULL_HD, faces=8)):
        yield measure_stream(run, stream, 100 if stream.size == UHD else 200)


def measure_features(run: BenchmarkRun) -> Iterator[Comparison]:
    """Time the pipeline with each optional input or output, beside the pipeline without it."""
    features = ("faces only", "driver monitoring", "camera_info", "camera_info and depth", "annotated image")
    for stream in (Stream(VGA), Stream(FULL_HD), Stream(FULL_HD, faces=8)):
        timers = [make_block_timer(identity, _make_feature_processor(run, stream, name)) for name in features]
        totals = time_interleaved(
            timers, stream.generate_frames(run.data_dir, WARM_UP_FRAME_COUNT + run.scale_count(200))
        )
        for name, row in zip(features, totals, strict=True):
            yield _compare(f"{stream}: {name}", row[None], stream.faces, None)


def measure_methods(run: BenchmarkRun) -> Iterator[Comparison]:
    for method, face_finder in (("network", "haar"), *product(("edge_pca", "vf_svm"), ("network", "haar"))):
        config = run.config.updated({"method": method, "face_finder": face_finder})
        comparison = measure_stream(replace(run, config=config, chain_command=()), Stream(VGA), 100)
        yield comparison._replace(title=f"`method: {method}`, `face_finder: {face_finder}`")


def measure_stream(
    run: BenchmarkRun, stream: Stream, frame_count: int, goal: float | None = None
) -> Comparison:
    """Time `Pipeline.process`, with its searches and driver logic, and with decoding for a JPEG stream."""
    totals, max_faces = [], max(stream.faces, 1)
    for segment in range(stream.segment_count):
        segment_frame_count = WARM_UP_FRAME_COUNT + run.scale_count(frame_count // stream.segment_count)
        with ExitStack() as stack:
            timers = [_make_pipeline_timer(run, stream)]
            if run.with_peer:
                peer = stack.enter_context(closing(MediaPipePeer(max_faces=max_faces)))
                timers.append(_make_face_mesh_timer(peer, stream))
            if run.chain_command:
                mode = "jpeg" if stream.jpeg else "raw"
                timers.append(stack.enter_context(start_chain(run.chain_command, mode, max_faces)))
            totals.append(
                time_interleaved(timers, stream.generate_frames(run.data_dir, segment_frame_count, segment))
            )
    return _compare(str(stream), np.sum(totals, axis=0), stream.faces, goal)


def measure_stills(run: BenchmarkRun, image_count: int, goal: float | None = None) -> Comparison:
    samples = Samples(run.data_dir, held_out=False, limit=None)
    images = (
        each.image for each in samples.read_portraits(WARM_UP_FRAME_COUNT + run.scale_count(image_count))
    )
    timers = [make_block_timer(identity, EyeDetector(run.config).detect)]
    with ExitStack() as stack:
        if run.with_peer:
            peer = stack.enter_context(closing(MediaPipePeer()))
            timers.append(make_block_timer(to_rgb, lambda image: peer.compute_meshes(image, still=True)))
        if run.chain_command:
            timers.append(stack.enter_context(start_chain(run.chain_command, "still", 1)))
        return _compare("One BioID image", time_interleaved(timers, images), 1, goal)


def _make_pipeline_timer(run: BenchmarkRun, stream: Stream) -> BlockTimer:
    pipeline, decoder = Pipeline(run.config), ImageDecoder(run.config)
    stamps = map(footage.get_stamp_ns, count())
    if not stream.jpeg:
        return make_block_timer(identity, lambda image: pipeline.process(image, next(stamps)).faces)
    return make_block_timer(
        lambda image: SimpleNamespace(format="bgr8; jpeg compressed bgr8", data=to_jpeg(image)),
        lambda message: pipeline.process(decoder.decode(message), next(stamps)).faces,
    )


def _make_face_mesh_timer(peer: MediaPipePeer, stream: Stream) -> BlockTimer:
    if stream.jpeg:
        return make_block_timer(to_jpeg, lambda data: peer.compute_meshes(decode_to_rgb(data)))
    return make_block_timer(to_rgb, peer.compute_meshes)


def _make_feature_processor(run: BenchmarkRun, stream: Stream, feature: str) -> Callable[[Pixels], Sized]:
    width, height = stream.size
    # Driver monitoring assigns gaze zones only once the forward direction is known.
    config = run.config.updated({"driver_monitoring": feature != "faces only", "forward_known": True})
    pipeline, stamps = Pipeline(config), map(footage.get_stamp_ns, count())
    focal_px = _FOCAL_LENGTH * height / math.sqrt(stream.faces)
    pinhole = Pinhole(focal_px, focal_px, width / 2, height / 2)
    camera = Camera(width, height, pinhole) if "camera_info" in feature else None
    depth = np.full((height, width), _DEPTH_MM, np.uint16) if "depth" in feature else None

    def process(image: Pixels) -> Sized:
        frame = Frame.from_image(image)
        result = pipeline.process(frame, next(stamps), camera, depth=depth)
        if feature == "annotated image":
            annotate(frame, result.faces, result=result)
        return result.faces

    return process


def _compare(title: str, totals: Pixels, faces_in_view: int, goal: float | None) -> Comparison:
    cpu_s, face_counts, frame_counts = totals.T
    ours_ms, peer_ms, chain_ms = np.append(1000 * cpu_s / frame_counts, [math.nan] * 2)[:3]
    remark = format_coverage(*face_counts / frame_counts / faces_in_view) if faces_in_view else ""
    return Comparison(title, ours_ms, peer_ms, "ms", goal, remark, chain_ms)
