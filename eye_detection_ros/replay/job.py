"""Replays one recording into its outputs. Every scheduler runs this code."""

import traceback
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import eye_detection_ros
from eye_detection_ros.config import Config
from eye_detection_ros.errors import EyeDetectionError, InputError, OutputError, prefix_error_message
from eye_detection_ros.files import OutputTransaction, report_write_errors
from eye_detection_ros.recordings import Recording, Selection
from eye_detection_ros.replay.engine import Replay
from eye_detection_ros.replay.manifest import RunManifest, build_conditions, read_manifest
from eye_detection_ros.replay.summary import Summary, SummaryAccumulator
from eye_detection_ros.replay.writers.base import Writer, WriterContext
from eye_detection_ros.replay.writers.formats import Output

ProgressCallback = Callable[[int, int | None], None]
"""Takes the number of processed frames and the expected total."""


@dataclass(frozen=True)
class Job:
    """Everything that a worker needs. All paths are absolute."""

    recording: Recording
    config: Config
    selection: Selection
    outputs: tuple[Output, ...]
    overwrite: bool = False
    protected_paths: tuple[Path, ...] = ()
    """The inputs in the outputs' directories."""
    manifest_path: Path | None = None
    package_version: str = field(default_factory=lambda: eye_detection_ros.__version__)


@dataclass(frozen=True)
class JobResult:
    summary: Summary = field(default_factory=Summary)
    error: str = ""
    skipped: bool = False


def run_job(job: Job, on_progress: ProgressCallback | None = None) -> JobResult:
    """Run `job`. Errors are returned rather than raised, so that the other jobs continue."""
    name = job.recording.name
    try:
        if job.package_version != eye_detection_ros.__version__:
            raise InputError(
                f"the worker has version {eye_detection_ros.__version__}, not {job.package_version}"
            )
        replay = Replay(job.recording, job.config, job.selection)
        with OutputTransaction(overwrite=job.overwrite, inputs=job.protected_paths) as transaction:
            if job.manifest_path:
                return _resume_job(job, job.manifest_path, replay, transaction, on_progress)
            summary = _write_outputs(
                name, replay, job.outputs, lambda _, path: transaction.stage_file(path), on_progress
            )
            transaction.commit()
            return JobResult(summary)
    except BrokenPipeError:
        raise
    except (EyeDetectionError, OSError) as error:
        return JobResult(error=prefix_error_message(name, error))
    except Exception as error:
        return JobResult(error=f"{name}: unexpected {error!r}\n{traceback.format_exc()}")


def _resume_job(
    job: Job,
    manifest_path: Path,
    replay: Replay,
    transaction: OutputTransaction,
    on_progress: ProgressCallback | None,
) -> JobResult:
    """Write the outputs that the manifest does not show to be complete, and then the manifest."""
    conditions = build_conditions(job.recording, job.selection, replay.provenance)
    file_sizes: dict[str, Mapping[str, int]] = {}
    previous = None if job.overwrite else read_manifest(manifest_path)
    if previous and previous.has_files(manifest_path.parent):
        if differences := previous.find_differences(conditions):
            raise OutputError(
                f"its results exist, but {manifest_path} differs in {', '.join(differences)}; "
                "pass --overwrite to replace them, or choose another --output-dir"
            )
        file_sizes = previous.find_intact_formats(manifest_path.parent)
        if all(output.format in file_sizes for output in job.outputs):
            return JobResult(previous.summary, skipped=True)

    staged_paths: dict[Output, dict[str, Path]] = {
        output: {} for output in job.outputs if output.format not in file_sizes
    }

    def stage_file(output: Output, path: Path) -> Path:
        # A killed job can leave an output without a manifest. A replay is deterministic, so it reproduces
        # that output, whereas any other file with this name differs and is kept.
        staged_paths[output][path.name] = transaction.stage_file(path, resume=True)
        return staged_paths[output][path.name]

    summary = _write_outputs(job.recording.name, replay, list(staged_paths), stage_file, on_progress)
    for output, paths in staged_paths.items():
        file_sizes[output.format] = {name: paths[name].stat().st_size for name in sorted(paths)}
    with report_write_errors(manifest_path):
        text = RunManifest(conditions, file_sizes, summary).format_json()
        transaction.stage_file(manifest_path, overwrite=True).write_text(text, encoding="utf-8")
    transaction.commit(remove_first=manifest_path if job.overwrite else None)
    return JobResult(summary)


def _write_outputs(
    recording_name: str,
    replay: Replay,
    outputs: Sequence[Output],
    stage_file: Callable[[Output, Path], Path],
    on_progress: ProgressCallback | None,
) -> Summary:
    accumulator = SummaryAccumulator()
    with ExitStack() as cleanup:
        records = cleanup.enter_context(
            closing(replay.start(color=any(output.needs_color for output in outputs)))
        )
        writers: dict[Path, Writer] = {}
        for output in outputs:
            context = WriterContext(
                recording_name,
                records.sources,
                records.expected_frame_count,
                records.rate_hz,
                replay.config,
                replay.provenance,
                partial(stage_file, output),
            )
            with report_write_errors(output.path):
                writers[output.path] = output.open_writer(context)
            cleanup.callback(_close_writer, writers[output.path])
        for frame_count, record in enumerate(records, 1):
            accumulator.add(record)
            for path, writer in writers.items():
                with report_write_errors(path):
                    writer.write_record(record)
            if on_progress:
                on_progress(frame_count, records.expected_frame_count)
        summary = accumulator.build_summary(records.warnings)
        for path, writer in writers.items():
            with report_write_errors(path):
                writer.finish()
                writer.close()
    return summary


def _close_writer(writer: Writer) -> None:
    """Close after a failure. On a full disk, closing fails again and would hide the first error."""
    with suppress(OSError):
        writer.close()
