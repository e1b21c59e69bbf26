"""Measures the node over DDS, beside a plain Face Mesh node and a baseline node that only subscribes."""

import gc
import json
import math
import sys
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, closing
from functools import partial
from itertools import cycle, islice
from typing import NamedTuple

import numpy as np

from benchmarks import footage
from benchmarks.speed.comparison import BenchmarkRun, Comparison, format_coverage
from benchmarks.speed.image_messages import serialize_image
from benchmarks.speed.rig import NodeProcess, Testbed, create_testbed
from benchmarks.speed.streams import FULL_HD, QVGA, UHD, VGA, Stream

_WARM_UP_FRAME_COUNT = 30
_START_TIMEOUT_S = 60
_RESULT_TIMEOUT_S = 1
_MAX_BUFFERED_BYTES = 500_000_000


class Measurement(NamedTuple):
    """One node's cost and results on a stream."""

    cpu_ms: float = math.nan
    median_latency_ms: float = math.nan
    p99_latency_ms: float = math.nan
    faces_per_frame: float = math.nan


def measure_goals(run: BenchmarkRun) -> Iterator[Comparison]:
    with create_testbed() as testbed:
        for stream in (Stream(VGA), Stream(FULL_HD)):
            baseline, ours, peer = _measure_nodes(run, testbed, stream, 900)
            title = f"Node, {stream}"
            yield _compare_above_baseline(stream, baseline, ours, peer)
            yield Comparison(
                f"{title}: whole CPU a frame",
                ours.cpu_ms,
                peer.cpu_ms,
                goal=3 if stream.size == VGA else None,
            )
            yield Comparison(f"{title}: median latency", ours.median_latency_ms, peer.median_latency_ms)
            p99_ms = ours.p99_latency_ms, peer.p99_latency_ms
            yield Comparison(f"{title}: 99th-percentile latency", *p99_ms, goal=1)


def measure_other_streams(run: BenchmarkRun) -> Iterator[Comparison]:
    with create_testbed() as testbed:
        for stream in (
            Stream(QVGA),
            Stream(UHD),
            Stream(VGA, faces=4),
            Stream(VGA, faces=0),
            Stream(VGA, jpeg=True),
            Stream(FULL_HD, jpeg=True),
        ):
            yield _compare_above_baseline(
                stream, *_measure_nodes(run, testbed, stream, 60 if stream.size == UHD else 150)
            )


def measure_start_up(run: BenchmarkRun) -> Iterator[Comparison]:
    """Measure the time from process start to the first face, with a running camera, and the memory."""
    stream = Stream(VGA)
    messages, (baseline, *commands) = _build_messages(run, stream), _build_commands(run, stream)
    with create_testbed() as testbed:
        rounds = [
            [_measure_start(testbed, each, messages) for each in commands] for _ in range(run.scale_count(15))
        ]
        baseline_mb = _measure_baseline_mb(testbed, baseline, messages)
    starts = np.array(rounds if run.with_peer else [[*each, (math.nan, math.nan)] for each in rounds])
    ours, peer = np.median(starts, axis=0)
    yield Comparison("Node: time to the first face", ours[0], peer[0], "s", goal=2)
    for name, (ours_s, peer_s) in (("fastest", starts[..., 0].min(0)), ("slowest", starts[..., 0].max(0))):
        yield Comparison(f"Node: the same, {name} start", ours_s, peer_s, "s")
    title = f"Node: resident memory, with the {baseline_mb:.0f} MB of a node that only subscribes"
    yield Comparison(title, ours[1], peer[1], "MB", goal=2)


def _compare_above_baseline(
    stream: Stream, baseline: Measurement, ours: Measurement, peer: Measurement
) -> Comparison:
    title = f"Node, {stream}: CPU a frame above the {baseline.cpu_ms:.2f} ms of subscribing"
    face_coverage = (
        format_coverage(ours.faces_per_frame / stream.faces, peer.faces_per_frame / stream.faces)
        if stream.faces
        else ""
    )
    return Comparison(
        title, ours.cpu_ms - baseline.cpu_ms, peer.cpu_ms - baseline.cpu_ms, remark=face_coverage
    )


def _build_commands(run: BenchmarkRun, stream: Stream) -> list[list[str]]:
    """Return the commands of the baseline node, this package's node and the peer."""
    transport = "compressed" if stream.jpeg else "raw"
    ours = [sys.executable, "-m", "eye_detection_ros.node.main", "--ros-args"]
    for name, value in {**run.changed_parameters, "image_transport": transport}.items():
        ours += ["-p", f"{name}:={json.dumps(value)}"]
    baseline, peer = (
        [sys.executable, "-m", "benchmarks.speed.plain_nodes", kind, transport, str(max(stream.faces, 1))]
        for kind in ("baseline", "mediapipe")
    )
    return [baseline, [*ours, "--"], peer][: 2 + run.with_peer]


def _build_messages(run: BenchmarkRun, stream: Stream) -> list[bytes]:
    """Return a seamless loop of messages, serialized in advance so as not to compete with the nodes."""
    count = min(75, _MAX_BUFFERED_BYTES // (3 * math.prod(stream.size)))
    forward_messages = [
        serialize_image(image, 0, jpeg=stream.jpeg) for image in stream.generate_frames(run.data_dir, count)
    ]
    return forward_messages + forward_messages[-2:0:-1]


def _measure_nodes(
    run: BenchmarkRun, testbed: Testbed, stream: Stream, frames: int
) -> tuple[Measurement, Measurement, Measurement]:
    messages, frames = cycle(_build_messages(run, stream)), run.scale_count(frames)
    period_s = 1 / (footage.RATE_HZ / 3 if stream.size == UHD else footage.RATE_HZ)
    with ExitStack() as stack:
        commands = _build_commands(run, stream)
        nodes = [
            stack.enter_context(closing(testbed.start_node(each, jpeg=stream.jpeg))) for each in commands
        ]
        baseline, *detectors = nodes
        while not (baseline.is_subscribed and all(each.result_times_ns for each in detectors)):
            _check_start_timeout(baseline)
            _publish_round_robin(testbed, nodes, [next(messages)], period_s)
        _publish_round_robin(testbed, nodes, islice(messages, _WARM_UP_FRAME_COUNT), period_s)
        # A full collection in this process would count as some node's latency.
        gc.disable()
        stack.callback(gc.enable)
        before_s = [node.get_cpu_time_s() for node in nodes]
        sent = _publish_round_robin(testbed, nodes, islice(messages, frames), period_s)
        cpu_ms = [
            1000 * (each.get_cpu_time_s() - s) / frames for each, s in zip(nodes, before_s, strict=True)
        ]
    measurements = [Measurement(cpu_ms[0]), *map(_summarize, detectors, sent[1:], cpu_ms[1:]), Measurement()]
    return measurements[0], measurements[1], measurements[2]


def _publish_round_robin(
    testbed: Testbed, nodes: Sequence[NodeProcess], messages: Iterable[bytes], period_s: float
) -> list[dict[int, int]]:
    """Publish each frame to one node at a time, so that no node competes with another.

    Each send waits for its result, so no frame is dropped. Return each node's send times by stamp.
    """
    sent: list[dict[int, int]] = [{} for _ in nodes]
    for message in messages:
        start_s = time.monotonic()
        for node_index, node in enumerate(nodes):
            stamp_ns, sent[node_index][stamp_ns] = node.publish(message)
            if node.result_times_ns:
                testbed.spin_until(time.monotonic() + _RESULT_TIMEOUT_S, partial(node.has_result, stamp_ns))
            testbed.spin_until(
                max(start_s + period_s * (node_index + 1) / len(nodes), time.monotonic() + 0.001)
            )
    return sent


def _summarize(node: NodeProcess, sent_ns: dict[int, int], cpu_ms: float) -> Measurement:
    timeout_ms = 1000.0 * _RESULT_TIMEOUT_S
    latencies_ms = [
        (node.result_times_ns[stamp] - at_ns) / 1e6 if node.has_result(stamp) else timeout_ms
        for stamp, at_ns in sent_ns.items()
    ]
    median_ms, p99_ms = np.percentile(latencies_ms, [50, 99]).tolist()
    faces = sum(node.face_counts.get(stamp, 0) for stamp in sent_ns)
    return Measurement(cpu_ms, median_ms, p99_ms, faces / len(sent_ns))


def _measure_start(testbed: Testbed, command: Sequence[str], messages: list[bytes]) -> tuple[float, float]:
    frames, period_s = cycle(messages), 1 / footage.RATE_HZ
    with closing(testbed.start_node(command)) as node:
        while not any(node.face_counts.values()):
            _check_start_timeout(node)
            _publish_round_robin(testbed, [node], [next(frames)], period_s)
        first_ns = min(node.result_times_ns[stamp] for stamp, faces in node.face_counts.items() if faces)
        _publish_round_robin(testbed, [node], islice(frames, _WARM_UP_FRAME_COUNT), period_s)
        return (first_ns - node.started_ns) / 1e9, node.get_resident_mb()


def _measure_baseline_mb(testbed: Testbed, command: Sequence[str], messages: list[bytes]) -> float:
    with closing(testbed.start_node(command)) as node:
        while not node.is_subscribed:
            _check_start_timeout(node)
            _publish_round_robin(testbed, [node], messages[:1], 1 / footage.RATE_HZ)
        _publish_round_robin(testbed, [node], messages[:_WARM_UP_FRAME_COUNT], 1 / footage.RATE_HZ)
        return node.get_resident_mb()


def _check_start_timeout(node: NodeProcess) -> None:
    if time.time_ns() - node.started_ns > _START_TIMEOUT_S * 10**9:
        raise SystemExit(f"A node gave no result within {_START_TIMEOUT_S} s")
