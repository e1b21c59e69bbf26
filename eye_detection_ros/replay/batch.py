"""Plans the jobs for a set of recordings and requested outputs."""

import os
import shutil
import sys
import tempfile
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from eye_detection_ros.config import Config
from eye_detection_ros.errors import OutputError
from eye_detection_ros.files import (
    OutputTransaction,
    check_output_path,
    create_partial_directory,
    remove_stale_partials,
    report_write_errors,
)
from eye_detection_ros.recordings import Recording, Selection
from eye_detection_ros.replay.job import Job
from eye_detection_ros.replay.manifest import MANIFEST_SUFFIX
from eye_detection_ros.replay.writers.base import STANDARD_OUTPUT
from eye_detection_ros.replay.writers.formats import TEXT_FORMATS, Output


class Batch:
    """Recordings that are replayed with the same parameters. Planning removes stale partial files."""

    def __init__(
        self,
        recordings: Sequence[Recording],
        config: Config,
        selection: Selection,
        *,
        overwrite: bool,
        other_inputs: Sequence[Path] = (),
    ) -> None:
        self._recordings = recordings
        self._config = config
        self._selection = selection
        self._overwrite = overwrite
        self._inputs_by_directory: defaultdict[Path, list[Path]] = defaultdict(list)
        for path in (*other_inputs, *(path for recording in recordings for path in recording.files)):
            resolved_path = path.resolve()
            self._inputs_by_directory[resolved_path.parent].append(resolved_path)
        remove_stale_partials(Path(tempfile.gettempdir()))

    def plan_directory_jobs(self, output_directory: Path, formats: Sequence[str]) -> list[Job]:
        """Return jobs that write each recording's own outputs and manifest."""
        bases = [output_directory.absolute() / stem for stem in assign_output_stems(self._recordings)]
        for directory in {base.parent for base in bases}:
            remove_stale_partials(directory)
        jobs = []
        for recording, base in zip(self._recordings, bases, strict=True):
            outputs = [Output(Path(f"{base}.{name}"), name) for name in formats]
            # A webcam's results cannot be reproduced, so they have no manifest.
            manifest_path = Path(f"{base}{MANIFEST_SUFFIX}") if recording.files else None
            jobs.append(self._build_job(recording, outputs, manifest_path))
        return jobs

    def plan_single_job(self, outputs: Sequence[Output]) -> list[Job]:
        """Return the job in which the only recording writes `outputs` directly."""
        self._prepare_outputs(outputs)
        return [self._build_job(self._recordings[0], outputs)]

    @contextmanager
    def plan_concatenated_jobs(self, outputs: Sequence[Output]) -> Iterator[list[Job]]:
        """Yield jobs that each write a part. On exit, concatenate the completed parts in input order."""
        if binary_outputs := [output for output in outputs if output.format not in TEXT_FORMATS]:
            raise OutputError(
                f"{binary_outputs[0].path} can hold only one recording; "
                f"use --output-dir and --format {binary_outputs[0].format}"
            )
        self._prepare_outputs(outputs)
        # A cluster's workers can write to the output's directory, but not to this machine's temporary one.
        parents = (output.path.parent for output in outputs if output.path != STANDARD_OUTPUT)
        parent = next(parents, Path(tempfile.gettempdir()))
        parent.mkdir(parents=True, exist_ok=True)
        with create_partial_directory(parent) as directory:
            jobs = [
                self._build_job(
                    recording,
                    [Output(directory / f"{row}.{column}", out.format) for column, out in enumerate(outputs)],
                )
                for row, recording in enumerate(self._recordings)
            ]
            yield jobs
            self._concatenate_outputs(outputs, jobs)

    def _concatenate_outputs(self, outputs: Sequence[Output], jobs: Sequence[Job]) -> None:
        with OutputTransaction(overwrite=self._overwrite) as transaction:
            for column, output in enumerate(outputs):
                parts = [job.outputs[column].path for job in jobs if job.outputs[column].path.exists()]
                header_size = len(TEXT_FORMATS[output.format].HEADER)
                if output.path == STANDARD_OUTPUT:
                    _concatenate_parts(parts, header_size, sys.stdout.buffer)
                elif parts:
                    with (
                        report_write_errors(output.path),
                        transaction.stage_file(output.path).open("wb") as file,
                    ):
                        _concatenate_parts(parts, header_size, file)
            transaction.commit()

    def _prepare_outputs(self, outputs: Sequence[Output]) -> None:
        for output in outputs:
            if output.path != STANDARD_OUTPUT:
                check_output_path(output.path, overwrite=self._overwrite, inputs=self._find_inputs([output]))
                remove_stale_partials(output.path.resolve().parent)

    def _build_job(
        self, recording: Recording, outputs: Sequence[Output], manifest_path: Path | None = None
    ) -> Job:
        return Job(
            recording,
            self._config,
            self._selection,
            tuple(outputs),
            overwrite=self._overwrite,
            protected_paths=self._find_inputs(outputs),
            manifest_path=manifest_path,
        )

    def _find_inputs(self, outputs: Sequence[Output]) -> tuple[Path, ...]:
        """Return the inputs in the directories of `outputs`, the only ones that they can replace."""
        directories = sorted({output.path.resolve().parent for output in outputs})
        return tuple(path for directory in directories for path in self._inputs_by_directory[directory])


def assign_output_stems(recordings: Sequence[Recording]) -> list[Path]:
    """Return a distinct relative path for each recording, to which a format's suffix is appended.

    Stems that collide, ignoring case, gain their suffix and then as many parent directories as necessary.
    """
    stems = [recording.stem for recording in recordings]
    full_parts = [Path(os.path.abspath(recording.name)).parts[1:] for recording in recordings]  # noqa: PTH100
    for depth in range(1, max(map(len, full_parts), default=0) + 1):
        use_counts = Counter(str(stem).casefold() for stem in stems)
        stems = [
            stem if use_counts[str(stem).casefold()] == 1 else Path(*parts[-max(depth, len(stem.parts)) :])
            for stem, parts in zip(stems, full_parts, strict=True)
        ]
    # Collisions remain for a directory with both a bag and images, and for names that differ only in case.
    occurrences = Counter[str]()
    numbered_stems = []
    for stem in stems:
        key = str(stem).casefold()
        occurrences[key] += 1
        numbered_stems.append(stem if occurrences[key] == 1 else Path(f"{stem}.{occurrences[key]}"))
    return numbered_stems


def _concatenate_parts(parts: Sequence[Path], header_size: int, destination: BinaryIO) -> None:
    for index, path in enumerate(parts):
        with path.open("rb") as part:
            part.seek(header_size if index else 0)
            shutil.copyfileobj(part, destination)
        path.unlink()
