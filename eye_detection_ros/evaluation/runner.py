"""The evaluation procedure: validate the inputs, score each candidate, and write the result files."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Protocol

from eye_detection_ros.driver import EventKind
from eye_detection_ros.errors import ConfigError, InputError
from eye_detection_ros.evaluation.accumulators.candidate import MetricsAccumulator
from eye_detection_ros.evaluation.accumulators.events import has_alarm_labels
from eye_detection_ros.evaluation.accumulators.stream import STREAM_COLUMNS
from eye_detection_ros.evaluation.accumulators.totals import ScoringOptions
from eye_detection_ros.evaluation.alignment import TimeBase
from eye_detection_ros.evaluation.baseline import Baseline, LabelIdentity
from eye_detection_ros.evaluation.ground_truth import GroundTruth, LabelFile
from eye_detection_ros.evaluation.observations import Candidate, EvaluationRun, Observation
from eye_detection_ros.evaluation.protocols import CheckStatus
from eye_detection_ros.evaluation.report.json_file import format_json
from eye_detection_ros.evaluation.results import CandidateResult, Evaluation, index_metrics
from eye_detection_ros.files import OutputTransaction, check_output_path, report_write_errors
from eye_detection_ros.labels import find_labels, read_intervals
from eye_detection_ros.recordings import Selection, search_inputs
from eye_detection_ros.replay.job import JobResult

DEFAULT_FAILURE_CASE_COUNT = 8
MAX_FAILURE_CASE_COUNT = 200
_LABEL_FILE_SUFFIXES = (".csv", ".tsv")


@dataclass(frozen=True, kw_only=True)
class EvaluationRequest:
    """The options of `eye-detect evaluate`. Creating one raises `ConfigError` if they are invalid."""

    inputs: Sequence[str]
    candidates: Sequence[Candidate]
    selection: Selection = field(default_factory=Selection)
    fps: float | None = None
    parameter_paths: Sequence[Path] = ()
    """Listed only so that no output replaces them."""
    labels_path: Path | None = None
    events_path: Path | None = None
    time_base: TimeBase = TimeBase.AUTO
    shift_px: float = 0.0
    protocol: str | None = None
    group_columns: Sequence[str] = ()
    baseline_path: Path | None = None
    tolerances: Mapping[str, float] = field(default_factory=dict)
    failure_case_count: int = DEFAULT_FAILURE_CASE_COUNT
    output_paths: Sequence[Path] = ()
    overwrite: bool = False

    def __post_init__(self) -> None:
        if not 0 <= self.failure_case_count <= MAX_FAILURE_CASE_COUNT:
            raise ConfigError(
                f"--worst must be from 0 to {MAX_FAILURE_CASE_COUNT}, got {self.failure_case_count}"
            )
        if not math.isfinite(self.shift_px):
            raise ConfigError(f"--label-shift must be finite, got {self.shift_px}")
        if self.tolerances and not self.baseline_path:
            raise ConfigError("--tolerance requires --baseline")
        if self.protocol and not self.events_path:
            raise ConfigError("--protocol requires --events")


class ProgressListener(Protocol):
    def show_progress(self, name: str, frame_count: int, expected_frame_count: int | None, /) -> None: ...

    def report_result(self, name: str, job_result: JobResult, /) -> None: ...


class EvaluationRunner:
    """Runs `request`. The constructor reads the labels and validates all that it can without reading frames.

    Raises:
        EyeDetectionError: If an input, label file, baseline or output path cannot be used.
    """

    def __init__(self, request: EvaluationRequest) -> None:
        self._request = request
        attribute_columns = [column for column in request.group_columns if column not in STREAM_COLUMNS]
        inputs, label_files = _read_label_files(request, attribute_columns)
        recordings, self.input_warnings = search_inputs(inputs, fps=request.fps)
        self._label_paths = [label_file.path for label_file in label_files]
        intervals = []
        if request.events_path:
            intervals = read_intervals(request.events_path, attribute_columns=attribute_columns)
            self._label_paths.append(request.events_path)
        self._ground_truth = GroundTruth(recordings, label_files, intervals, request.selection.topics)
        self._recordings = self._ground_truth.drop_unlabelled_stills(recordings)
        self._options = _build_scoring_options(request, self._ground_truth)
        _check_frame_indices(request, self._ground_truth)
        _check_attribute_columns(attribute_columns, self._ground_truth)

        self._input_paths = [
            *self._label_paths,
            *request.parameter_paths,
            *(path for recording in recordings for path in recording.files),
            *filter(None, [request.baseline_path]),
        ]
        self._formatters = {path: _select_formatter(path) for path in request.output_paths}
        for path in self._formatters:
            check_output_path(path, overwrite=request.overwrite, inputs=self._input_paths)
        self._labels = LabelIdentity(
            self._ground_truth.digest, self._ground_truth.gaze_digest, request.shift_px
        )
        self._baseline = Baseline.read(request.baseline_path) if request.baseline_path else None
        if self._baseline:
            names = [candidate.name for candidate in request.candidates]
            self._baseline.check_comparable(names, self._labels, request.tolerances)

    @property
    def run_count(self) -> int:
        """The number of passes over a recording."""
        return len(self._request.candidates) * len(self._recordings)

    def run(self, listener: ProgressListener) -> Evaluation:
        """Score all candidates, write the output files atomically, and return the results."""
        request = self._request
        evaluation = Evaluation(
            request.inputs,
            [str(path) for path in self._label_paths],
            self._labels,
            [self._score_candidate(candidate, listener) for candidate in request.candidates],
            request.baseline_path,
            request.protocol,
        )
        with OutputTransaction(overwrite=request.overwrite, inputs=self._input_paths) as transaction:
            for path, format_results in self._formatters.items():
                text = format_results(evaluation)
                with report_write_errors(path):
                    transaction.stage_file(path).write_text(text, encoding="utf-8", errors="backslashreplace")
            transaction.commit()
        return evaluation

    def _score_candidate(self, candidate: Candidate, listener: ProgressListener) -> CandidateResult:
        request = self._request
        accumulator = MetricsAccumulator(
            candidate, self._ground_truth, self._options, request.failure_case_count
        )
        failure_cases = accumulator.failure_cases
        prefix = f"{candidate.name}: " if len(request.candidates) > 1 else ""
        recording_warnings = list(self.input_warnings)
        errors: list[str] = []
        provenance: dict[str, Any] = {}
        for recording in self._recordings:
            run = EvaluationRun(candidate, recording, request.selection)
            accumulator.add_recording(_report_progress(run, prefix + recording.name, listener))
            if run.error:
                errors.append(run.error)
            elif candidate.eyes_topics is not None:
                for frame_id, frame in run.read_images({case.frame_id for case in failure_cases}):
                    failure_cases.attach_frame(frame_id, frame)
            provenance = run.provenance
            recording_warnings += [f"{recording.name}: {warning}" for warning in run.summary.warnings]
            listener.report_result(prefix + recording.name, JobResult(run.summary, run.error))
        coverages = (stream.coverage for stream in accumulator.streams)
        if errors and all(coverage.frame_count == coverage.bad_frame_count for coverage in coverages):
            raise InputError("no recording could be read, so there are no results")
        result = CandidateResult.from_accumulator(accumulator)
        if request.protocol and all(
            check.status is CheckStatus.NOT_APPLICABLE for _, check in result.rule_checks
        ):
            raise InputError(f"no rule of --protocol {request.protocol} applies to an event in --events")
        changes = {}
        if self._baseline:
            changes = self._baseline.compare(
                candidate.name, index_metrics(result.sections), request.tolerances
            )
        return replace(
            result,
            recording_warnings=recording_warnings,
            errors=errors,
            provenance=provenance,
            changes=changes,
        )


def _report_progress(run: EvaluationRun, name: str, listener: ProgressListener) -> Iterator[Observation]:
    for frame_count, observation in enumerate(run, 1):
        listener.show_progress(name, frame_count, run.expected_frame_count)
        yield observation


def _read_label_files(
    request: EvaluationRequest, attribute_columns: Sequence[str]
) -> tuple[list[str | Path], list[LabelFile]]:
    """Return the input paths, with each CSV input replaced by its images, and all frame label files."""
    label_files = [LabelFile.read(request.labels_path, attribute_columns)] if request.labels_path else []
    inputs: list[str | Path] = []
    for name in dict.fromkeys(request.inputs):
        path = Path(name)
        if path.suffix.lower() in _LABEL_FILE_SUFFIXES and not path.is_dir():
            label_files.append(LabelFile.read(path, attribute_columns))
            inputs += _list_labelled_images(label_files[-1])
            continue
        inputs.append(name)
        if not request.labels_path and path.is_dir() and (labels_path := find_labels(path)):
            label_files.append(LabelFile.read(labels_path, attribute_columns))
    return inputs, label_files


def _list_labelled_images(label_file: LabelFile) -> list[Path]:
    paths = (label_file.directory / frame.image for frame in label_file.frames if frame.image)
    if not (images := [path for path in paths if path.is_file()]):
        raise InputError(
            f"{label_file.path} names no existing image; pass the recording, with --labels {label_file.path}"
        )
    return sorted(images, key=lambda path: path.parent)


def _build_scoring_options(request: EvaluationRequest, ground_truth: GroundTruth) -> ScoringOptions:
    label_kinds = {interval.kind for interval in ground_truth.intervals}
    return ScoringOptions(
        has_frame_labels=bool(ground_truth.frames),
        event_kinds=tuple(kind for kind in EventKind if kind in label_kinds),
        scores_alarms=has_alarm_labels(label_kinds),
        protocol=request.protocol,
        shift_px=request.shift_px,
        time_base=request.time_base,
        group_columns=tuple(dict.fromkeys(request.group_columns)),
    )


def _check_frame_indices(request: EvaluationRequest, ground_truth: GroundTruth) -> None:
    uses_indices = any(frame.index is not None for frame in ground_truth.frames) or any(
        interval.in_frames for interval in ground_truth.intervals
    )
    is_recorded = any(candidate.eyes_topics is not None for candidate in request.candidates)
    if uses_indices and (request.selection.start_ns or is_recorded):
        raise ConfigError(
            "labels by frame index cannot be used with --start or --recorded, which skip frames; "
            "label by stamp instead"
        )


def _check_attribute_columns(columns: Sequence[str], ground_truth: GroundTruth) -> None:
    attributes = [
        label.attributes for labels in (ground_truth.frames, ground_truth.intervals) for label in labels
    ]
    present = {column for pairs in attributes for column, _ in pairs}
    for column in columns:
        if column not in present:
            raise ConfigError(
                f"--group-by {column} is neither a column of a label file "
                f"nor one of {', '.join(STREAM_COLUMNS)}"
            )


def _select_formatter(path: Path) -> Callable[[Evaluation], str]:
    if path.suffix.lower() == ".json":
        return format_json
    if path.suffix.lower() not in (".html", ".htm"):
        raise ConfigError(f"--output must end in .json or .html, got {path}")
    # Jinja is imported only when a report is requested.
    from eye_detection_ros.evaluation.report.page import format_html

    return format_html
