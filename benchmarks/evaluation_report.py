"""CPU time, memory and file size of scoring and reporting a synthetic drive, without the detector.

Each duration runs in its own process, so that its peak memory is its own.
"""

import argparse
import math
import random
import resource
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import cv2
import numpy as np

from benchmarks.report import describe_hardware, format_table, publish_blocks
from eye_detection_ros import Box, Config, Eye, EyeState, Face, Gaze, Lids, Point
from eye_detection_ros.driver import Attention, Closure, DriverState, EventKind, EyeEvent, Visibility
from eye_detection_ros.evaluation.accumulators.candidate import MetricsAccumulator
from eye_detection_ros.evaluation.accumulators.totals import ScoringOptions
from eye_detection_ros.evaluation.baseline import LabelIdentity
from eye_detection_ros.evaluation.ground_truth import GroundTruth
from eye_detection_ros.evaluation.observations import Candidate, FrameId, Observation, StreamInfo
from eye_detection_ros.evaluation.report.json_file import format_json
from eye_detection_ros.evaluation.report.page import format_html
from eye_detection_ros.evaluation.results import CandidateResult, Evaluation
from eye_detection_ros.imaging.frame import Frame
from eye_detection_ros.labels import Interval

RATE_HZ = 30
STEP_NS = 10**9 // RATE_HZ
START_STAMP_NS = 1_700_000_000 * 10**9
BLINK_PERIOD_FRAMES = 4 * RATE_HZ
BLINK_FRAMES = 5
MICROSLEEP_PERIOD_FRAMES = 30 * BLINK_PERIOD_FRAMES
MICROSLEEP_FRAMES = 2 * RATE_HZ
# Closures start at this frame of each blink period.
CLOSURE_PHASE = RATE_HZ


def get_closure(frame_index: int) -> tuple[EventKind, int, int]:
    """Return the kind, first frame and frame count of the closure in the blink period of `frame_index`."""
    period_start = frame_index - frame_index % BLINK_PERIOD_FRAMES
    if period_start % MICROSLEEP_PERIOD_FRAMES == BLINK_PERIOD_FRAMES:
        return EventKind.MICROSLEEP, period_start + CLOSURE_PHASE, MICROSLEEP_FRAMES
    return EventKind.BLINK, period_start + CLOSURE_PHASE, BLINK_FRAMES


def build_labels(frame_count: int) -> list[Interval]:
    return [
        Interval(kind, start * STEP_NS, (start + length) * STEP_NS)
        for kind, start, length in map(get_closure, range(0, frame_count, BLINK_PERIOD_FRAMES))
    ]


def build_face(generator: random.Random, time_s: float, *, is_closed: bool) -> Face:
    def build_eye(x: float) -> Eye:
        center = Point(generator.gauss(x, 0.3), generator.gauss(220, 0.3))
        state, openness = (EyeState.CLOSED, 0.0) if is_closed else (EyeState.OPEN, generator.gauss(0.8, 0.03))
        return Eye(center, Box.from_center(center, 40, 20), state, openness, 0.9, Lids(*[center] * 4))

    gaze = Gaze(generator.gauss(0.3 * math.sin(time_s / 7) ** 9, 0.03), generator.gauss(0, 0.03))
    return Face(1, Box(240, 160, 160, 160), 1.0, build_eye(290), build_eye(350), gaze=gaze)


def generate_observations(frame_count: int) -> Iterator[Observation]:
    generator, stream = random.Random(0), StreamInfo("drive.mcap", "/camera/image_raw")
    noise = np.random.default_rng(0).integers(0, 256, (480, 640), np.uint8)
    frame = Frame(cv2.GaussianBlur(noise, (0, 0), 1))
    for index in range(frame_count):
        time_ns, time_s = index * STEP_NS, index / RATE_HZ
        kind, start, length = get_closure(index)
        events: tuple[EyeEvent, ...] = ()
        is_alarm = kind is EventKind.MICROSLEEP and index == start + RATE_HZ
        if is_alarm or index == start + length:
            start_stamp_ns = START_STAMP_NS + start * STEP_NS
            events = (EyeEvent(start, 1, True, kind, start_stamp_ns, (index - start) * STEP_NS, is_alarm),)
        perclos = 0.05 + 0.03 * math.sin(time_s / 200)
        yield Observation(
            FrameId(stream, index, START_STAMP_NS + time_ns, time_ns),
            [build_face(generator, time_s, is_closed=start <= index < start + length)],
            (640, 480),
            STEP_NS,
            events,
            DriverState(0, 0, 1, Visibility.VISIBLE, Closure.OPEN, Attention.ATTENTIVE, perclos=perclos),
            speed_m_s=20 + 10 * math.sin(time_s / 300),
            frame=frame,
            cpu_ms=generator.uniform(0.3, 0.6),
        )


def measure_drive(minutes: float, report_path: Path | None) -> list[str]:
    """Return one table row. The CPU time of generating the observations is subtracted."""
    frame_count = round(minutes * 60 * RATE_HZ)
    start_s = time.process_time()
    for _ in generate_observations(frame_count):
        pass
    generated_s = time.process_time()
    options = ScoringOptions(
        event_kinds=(EventKind.BLINK, EventKind.MICROSLEEP), scores_alarms=True, protocol="euro_ncap"
    )
    ground_truth = GroundTruth([], [], build_labels(frame_count))
    accumulator = MetricsAccumulator(Candidate("synthetic", Config()), ground_truth, options, 8)
    accumulator.add_recording(generate_observations(frame_count))
    scored_s = time.process_time()
    results, labels = (
        [CandidateResult.from_accumulator(accumulator)],
        LabelIdentity(ground_truth.digest, None, 0),
    )
    evaluation = Evaluation(["drive.mcap"], ["events.csv"], labels, results, protocol=options.protocol)
    html, json_text = format_html(evaluation), format_json(evaluation)
    formatted_s = time.process_time()
    if report_path:
        report_path.write_text(html, encoding="utf-8")
    return [
        f"{minutes:g} min",
        f"{frame_count:,}",
        f"{((scored_s - generated_s) - (generated_s - start_s)) / frame_count * 1e6:.0f} µs",
        f"{formatted_s - scored_s:.2f} s",
        f"{len(html.encode()) / 1e3:.0f} kB",
        f"{len(json_text.encode()) / 1e3:.0f} kB",
        f"{resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024:.1f} MiB",
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, nargs="+", default=[6, 60], help="durations of the drives")
    parser.add_argument("--report", type=Path, metavar="FILE", help="write the last drive's HTML report")
    parser.add_argument("--page", type=Path, help="also write the table into this page: docs/performance.md")
    arguments = parser.parse_args()
    rows = []
    for minutes in arguments.minutes:
        with ProcessPoolExecutor(1, get_context("spawn")) as executor:
            rows.append(executor.submit(measure_drive, minutes, arguments.report).result())
    header = ("Drive", "Frames", "Scoring, per frame", "Formatting", "HTML", "JSON", "Peak memory")
    table = format_table(header, rows)
    publish_blocks({"evaluation report": f"{table}\n\n{describe_hardware()}"}, arguments.page)


if __name__ == "__main__":
    main()
