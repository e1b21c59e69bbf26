"""`NAME.run.json`, which records how a recording's outputs were produced, so that a rerun can skip it."""

import hashlib
import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from eye_detection_ros.config import Config
from eye_detection_ros.recordings import Recording, Selection
from eye_detection_ros.replay.provenance import FORMAT_VERSION
from eye_detection_ros.replay.summary import Summary

MANIFEST_SUFFIX = ".run.json"


@dataclass(frozen=True)
class RunManifest:
    conditions: Mapping[str, Any]
    """Everything that the outputs depend on, by its key in the file."""
    file_sizes: Mapping[str, Mapping[str, int]]
    """For each format, the size in bytes of each file by its name."""
    summary: Summary

    def format_json(self) -> str:
        summary = self.summary
        document = {
            **self.conditions,
            "outputs": self.file_sizes,
            "summary": {
                "frames": summary.frame_count,
                "frames_with_faces": summary.face_frame_count,
                "bad_frames": summary.bad_frame_count,
                "gaps": summary.gap_count,
                "events": summary.event_counts,
                "notes": summary.warnings,
            },
        }
        return json.dumps(document, indent=2) + "\n"

    def has_files(self, directory: Path) -> bool:
        """Return whether any of the listed files still exists in `directory`."""
        return any((directory / name).exists() for sizes in self.file_sizes.values() for name in sizes)

    def find_intact_formats(self, directory: Path) -> dict[str, Mapping[str, int]]:
        """Return the entries of `file_sizes` whose files all exist in `directory` with those sizes."""
        return {
            format_name: sizes
            for format_name, sizes in self.file_sizes.items()
            if all(
                (directory / name).is_file() and (directory / name).stat().st_size == size
                for name, size in sizes.items()
            )
        }

    def find_differences(self, conditions: Mapping[str, Any]) -> list[str]:
        """Return the keys of `conditions` that differ, ignoring parameters that cannot change a result."""
        differences = [
            key
            for key, value in conditions.items()
            if key != "settings" and self.conditions.get(key) != value
        ]
        stored_settings = self.conditions["settings"]
        # A parameter that the manifest lacks had its default value.
        parameter_names = [
            name
            for name, default in Config().get_result_parameters().items()
            if stored_settings.get(name, json.loads(json.dumps(default))) != conditions["settings"][name]
        ]
        return differences + ([f"settings ({', '.join(parameter_names)})"] if parameter_names else [])


def read_manifest(path: Path) -> RunManifest | None:
    """Return the manifest at `path`, or None if it is missing, truncated or otherwise invalid."""
    try:
        conditions = json.loads(path.read_bytes())
        conditions["settings"] = dict(conditions["settings"])
        outputs, counts = conditions.pop("outputs"), conditions.pop("summary")
        summary = Summary(
            frame_count=int(counts["frames"]),
            face_frame_count=int(counts["frames_with_faces"]),
            bad_frame_count=int(counts["bad_frames"]),
            gap_count=int(counts["gaps"]),
            event_counts=dict(counts["events"]),
            warnings=list(counts["notes"]),
        )
        return RunManifest(conditions, {name: {**sizes} for name, sizes in outputs.items()}, summary)
    except (FileNotFoundError, ValueError, LookupError, TypeError, AttributeError):
        return None


def build_conditions(
    recording: Recording, selection: Selection, provenance: Mapping[str, Any]
) -> dict[str, Any]:
    """Return the `conditions` of a `RunManifest`."""
    return {
        "version": FORMAT_VERSION,
        "input": _compute_fingerprint(recording.files),
        "fps": recording.fps,
        "topics": list(selection.topics),
        "start_ns": selection.start_ns,
        "end_ns": selection.end_ns,
        "speed_topic": selection.speed_topic,
        "depth_topic": selection.depth_topic,
        **provenance,
    }


def _compute_fingerprint(files: Iterable[Path]) -> str:
    """Hash the names, sizes and modification times. Hashing the contents would take as long as the replay."""
    entries = [(path.name, (status := path.stat()).st_size, status.st_mtime_ns) for path in files]
    return hashlib.sha256(json.dumps(entries).encode()).hexdigest()
