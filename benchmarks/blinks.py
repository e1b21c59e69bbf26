"""Measures blinks, closures and false alarms: the event logic on signals, and the pipeline on video."""

import csv
import math
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

import numpy as np

from benchmarks import footage
from benchmarks.options import create_parser, parse_arguments
from benchmarks.peer import CLOSED_BELOW_ASPECT_RATIO, MediaPipePeer
from benchmarks.report import describe_hardware, format_table, format_value, publish_blocks
from eye_detection_ros import Box, Config, Eye, EyeState, Face, Gaze, HeadPose, Lids, Point
from eye_detection_ros.driver import DriverMonitor, EventKind, EyeEvent
from eye_detection_ros.evaluation.metrics import EventScore, match_events
from eye_detection_ros.imaging.frame import Pixels
from eye_detection_ros.pipeline import Pipeline

Span = tuple[int, int]
"""The indices of a first and a last frame."""

LABELS_PATH = Path(__file__).with_name("blink_labels.csv")
"""Model-labelled. A span labelled `unclear` is neither required nor counted as a false positive."""
SCORE_HEADER = ("Labelled", "Detected", "Precision", "Recall", "F1")
GRID_RATE_HZ = 25
LONG_CLOSURE_CLIP = "long_closure.mp4"
LONG_CLOSURE_RATE_HZ = 24000 / 1001
WIDE_OPEN_ASPECT_RATIO = 0.35
# The signals' eyelid landmarks never meet. This is about their lowest percentile, chosen without the tags.
CLOSED_ASPECT_RATIO = 0.12
EXPECTED_KINDS = {0.2: "blink", 1.5: "microsleep", 3.5: "sleep", 6.5: "unresponsive"}
# The indices of one open and one closed frame of each speaker who blinks.
SPEAKER_FRAMES = {
    "grid_bbaf2n.mpg": (38, 44),
    "grid_brbk7n.mpg": (18, 22),
    "grid_lbax4n.mpg": (24, 29),
    "grid_pwij3p.mpg": (31, 49),
    "grid_sbwe5n.mpg": (21, 25),
}
# Long enough for self-calibration, and then for a full window of repeated glances.
LOOP_DURATION_S = 75


class BenchmarkRun(NamedTuple):
    data: Path
    config: Config
    with_peer: bool


class ClipResult(NamedTuple):
    events: list[EyeEvent]
    """The last report of each event, except eye contact."""
    faces: list[list[Face]]
    image_size: tuple[int, int]


def find_spans(flags: Iterable[bool]) -> list[Span]:
    """Return each run of true values."""
    groups = (list(group) for flag, group in groupby(enumerate(flags), key=lambda entry: entry[1]) if flag)
    return [(group[0][0], group[-1][0]) for group in groups]


def get_event_span(event: EyeEvent, rate_hz: float) -> Span:
    first = round(event.start_ns * rate_hz / 1e9)
    return first, first + round(event.duration_ns * rate_hz / 1e9) - 1


def score_spans(
    labelled: Sequence[Span], detected: Sequence[Span], unclear: Sequence[Span] = ()
) -> EventScore:
    matched = set(match_events(labelled, detected, slack=1).values())
    ignored_count = sum(
        index not in matched and any(first <= end + 1 and last >= start - 1 for start, end in unclear)
        for index, (first, last) in enumerate(detected)
    )
    return EventScore(len(labelled), len(detected) - ignored_count, len(matched))


def sum_scores(scores: Iterable[EventScore]) -> EventScore:
    return EventScore(*map(sum, zip(*scores, strict=True)))


def format_score_row(method: str, scores: Iterable[EventScore]) -> list[object]:
    total = sum_scores(scores)
    labelled_count, detected_count, _ = total
    ratios = (total.precision, total.recall, total.f1)
    return [method, labelled_count, detected_count, *(format_value(ratio, "", 3) for ratio in ratios)]


def build_faces(aspect_ratio: float, closed_ratio: float) -> list[Face]:
    """Return a face for one sample. A signal has no classifier, so the eye state is always open."""
    if math.isnan(aspect_ratio):
        return []
    center, box = Point(320, 240), Box(260, 180, 120, 120)
    openness = max(aspect_ratio - closed_ratio, 0.0) / (WIDE_OPEN_ASPECT_RATIO - closed_ratio)
    eye = Eye(center, box, EyeState.OPEN, openness, 1.0, Lids(*[center] * 4))
    return [Face(1, box, 1.0, eye, eye, HeadPose(0.0, 0.0, 0.0), Gaze(0.0, 0.0))]


def measure_signals(run: BenchmarkRun) -> str:
    recordings = []
    for path in sorted((run.data / "test/blink_signals").glob("*.csv")):
        rows = list(csv.DictReader(path.read_text().splitlines()))
        ratios = [float(row["eye_aspect_ratio"] or "nan") for row in rows]
        recordings.append((ratios, find_spans(row["tag"] != "0" for row in rows)))

    def score_threshold(threshold: float) -> list[EventScore]:
        return [
            score_spans(tags, find_spans(ratio < threshold for ratio in ratios))
            for ratios, tags in recordings
        ]

    frame_times_us = []

    def detect_spans(ratios: list[float], closed_ratio: float) -> list[Span]:
        monitor = DriverMonitor(run.config)
        stream = [build_faces(ratio, closed_ratio) for ratio in ratios]
        events: list[EyeEvent] = []
        start_s = time.process_time()
        for index, faces in enumerate(stream):
            events += monitor.update(faces, index * footage.FRAME_NS, 640, 480)[0]
        frame_times_us.append(1e6 * (time.process_time() - start_s) / len(stream))
        events += monitor.finish()
        return [get_event_span(event, footage.RATE_HZ) for event in events if not event.ongoing]

    thresholds = (hundredths / 100 for hundredths in range(8, 26))
    best = max(thresholds, key=lambda threshold: sum_scores(score_threshold(threshold)).f1)
    table_rows = [
        format_score_row(
            f"The event logic, with a ratio of {closed_ratio} as openness 0",
            (score_spans(tags, detect_spans(ratios, closed_ratio)) for ratios, tags in recordings),
        )
        for closed_ratio in (CLOSED_ASPECT_RATIO, 0)
    ]
    table_rows += [
        format_score_row(f"The {name} threshold, {threshold}", score_threshold(threshold))
        for name, threshold in (("customary", CLOSED_BELOW_ASPECT_RATIO), ("best fixed", best))
    ]
    print(
        f"The driver logic took {np.median(frame_times_us):.0f} µs of CPU time a frame. {describe_hardware()}"
    )
    return format_table(("Method", *SCORE_HEADER), table_rows)


def process_frames(frames: Iterable[Pixels], rate_hz: float, config: Config) -> ClipResult:
    pipeline = Pipeline(config)
    results = [pipeline.process(frame, round(index * 1e9 / rate_hz)) for index, frame in enumerate(frames)]
    reports = [*(event for result in results for event in result.events), *pipeline.finish()]
    events = [event for event in reports if not event.ongoing and event.kind is not EventKind.EYE_CONTACT]
    return ClipResult(events, [result.faces for result in results], (results[0].width, results[0].height))


def get_rate_hz(name: str) -> float:
    return LONG_CLOSURE_RATE_HZ if name == LONG_CLOSURE_CLIP else GRID_RATE_HZ


@cache
def process_clip(run: BenchmarkRun, name: str) -> ClipResult:
    return process_frames(footage.read_frames(run.data / "test/video" / name), get_rate_hz(name), run.config)


def read_labels() -> dict[str, dict[str, list[Span]]]:
    """Return the spans of each label in each clip."""
    labels: dict[str, dict[str, list[Span]]] = defaultdict(lambda: defaultdict(list))
    for row in csv.DictReader(LABELS_PATH.read_text().splitlines()):
        spans = labels[row["video"]][row["label"]]
        if row["first_frame"]:
            spans.append((int(row["first_frame"]), int(row["last_frame"])))
    return labels


def detect_peer_closures(frames: Iterable[Pixels]) -> list[Span]:
    peer = MediaPipePeer()
    ratios = [
        (faces[0].right_eye.openness + faces[0].left_eye.openness) / 2 if faces else math.nan
        for faces in map(peer.track, frames)
    ]
    peer.close()
    return find_spans(ratio < CLOSED_BELOW_ASPECT_RATIO for ratio in ratios)


def measure_video(run: BenchmarkRun) -> str:
    scores_by_group, peer_scores = defaultdict(list), []
    for name, labels in read_labels().items():
        events = process_clip(run, name).events
        blinks = [
            get_event_span(event, get_rate_hz(name)) for event in events if event.kind is EventKind.BLINK
        ]
        group = "the speaker with 40 clips" if name.startswith("one_speaker") else "the other people"
        scores_by_group[group].append(score_spans(labels["blink"], blinks, labels["unclear"]))
        if run.with_peer:
            closures = detect_peer_closures(footage.read_frames(run.data / "test/video" / name))
            peer_scores.append(score_spans(labels["blink"], closures, labels["unclear"] + labels["closure"]))
    rows = [format_score_row("This package", (each for group in scores_by_group.values() for each in group))]
    rows += [format_score_row(f"... on {group}", scores) for group, scores in scores_by_group.items()]
    if peer_scores:
        rows.append(
            format_score_row(f"MediaPipe's aspect ratio below {CLOSED_BELOW_ASPECT_RATIO}", peer_scores)
        )
    return format_table(("Method", *SCORE_HEADER), rows)


def count_looped_warnings(clip: ClipResult, config: Config) -> int:
    """Return the number of alarms and drowsiness warnings while the clip's faces play in a loop."""
    monitor, is_warned = DriverMonitor(config), []
    for index in range(LOOP_DURATION_S * GRID_RATE_HZ):
        monitor.update(clip.faces[index % len(clip.faces)], index * 10**9 // GRID_RATE_HZ, *clip.image_size)
        is_warned.append(monitor.warning.level not in ("none", "unavailable"))
    return len(find_spans(is_warned))


def measure_false_alarms(run: BenchmarkRun) -> str:
    names = [name for name in read_labels() if name.startswith(("grid_", "one_speaker"))]
    clips = [process_clip(run, name) for name in names]
    harmless_kinds = (EventKind.BLINK, EventKind.CLOSURE, EventKind.GLANCE)
    alarm_count = sum(event.kind not in harmless_kinds for clip in clips for event in clip.events)
    looped_count = sum(count_looped_warnings(clip, run.config) for clip in clips)
    durations_s = sum(len(clip.faces) for clip in clips) / GRID_RATE_HZ, len(clips) * LOOP_DURATION_S
    rows = [
        ["As recorded", len(clips), format_value(durations_s[0] / 60, "min", 1), alarm_count],
        [
            f"Each looped for {LOOP_DURATION_S} s",
            len(clips),
            format_value(durations_s[1] / 60, "min", 1),
            looped_count,
        ],
    ]
    return format_table(("Talking faces", "Clips", "Duration", "False alarms"), rows)


def generate_closure(
    open_frame: Pixels, closed_frame: Pixels, closed_s: float, rate_hz: int
) -> Iterator[Pixels]:
    """Yield 1 s of open eyes, the closure, and 0.5 s of open eyes, with sensor noise."""
    noise = np.random.default_rng(0).normal(0, 2, (7, *open_frame.shape))
    opened, closed = (np.clip(frame + noise, 0, 255).astype(np.uint8) for frame in (open_frame, closed_frame))
    for index in range(round((1.5 + closed_s) * rate_hz)):
        yield (closed if rate_hz <= index < (1 + closed_s) * rate_hz else opened)[index % len(noise)]


def measure_closures(run: BenchmarkRun) -> str:
    pairs = []
    for name, (open_index, closed_index) in SPEAKER_FRAMES.items():
        frames = list(footage.read_frames(run.data / "test/video" / name))
        pairs.append((frames[open_index], frames[closed_index]))
    rows = []
    for closed_s, kind in EXPECTED_KINDS.items():
        trials = [
            (rate_hz, process_frames(generate_closure(*pair, closed_s, rate_hz), rate_hz, run.config).events)
            for pair in pairs
            for rate_hz in (15, 30, 60)
        ]
        errors = [
            abs(events[0].duration_ns / 1e9 - closed_s) * rate_hz
            for rate_hz, events in trials
            if [event.kind for event in events] == [kind]
        ]
        max_error = format_value(max(errors, default=math.nan), "frames", 1)
        rows.append([f"{closed_s} s", kind, f"{len(errors)} of {len(trials)}", max_error])
    return format_table(("Closure", "Expected", "That event and no other", "Maximum duration error"), rows)


def measure_occlusion(run: BenchmarkRun) -> str:
    events = process_clip(run, LONG_CLOSURE_CLIP).events
    spans = [(event.kind, *get_event_span(event, LONG_CLOSURE_RATE_HZ)) for event in events]
    rows = []
    for start, end in read_labels()[LONG_CLOSURE_CLIP]["closure"]:
        reported = [
            f"{kind}, {first} to {last}" for kind, first, last in spans if first <= end and last >= start
        ]
        rows.append([f"{start} to {end}", "; ".join(reported) or "nothing"])
    return format_table(("Labelled closed, frames", "Reported"), rows)


TABLES: dict[str, Callable[[BenchmarkRun], str]] = {
    "signals": measure_signals,
    "video": measure_video,
    "false_alarms": measure_false_alarms,
    "closures": measure_closures,
    "occlusion": measure_occlusion,
}


def main() -> None:
    arguments, config = parse_arguments(create_parser("blinks", __doc__, TABLES))
    run = BenchmarkRun(arguments.data, config, not arguments.no_peer)
    publish_blocks({name: TABLES[name](run) for name in arguments.rows}, arguments.page)


if __name__ == "__main__":
    main()
