"""The counts and warnings of one replay."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field

from eye_detection_ros.errors import InputError
from eye_detection_ros.replay.records import FrameRecord


@dataclass(frozen=True)
class Summary:
    frame_count: int = 0
    face_frame_count: int = 0
    """The number of frames with at least one face."""
    bad_frame_count: int = 0
    gap_count: int = 0
    event_counts: dict[str, int] = field(default_factory=dict)
    """The number of completed events of each kind."""
    warnings: list[str] = field(default_factory=list)

    def __str__(self) -> str:
        counts = {"bad frame": self.bad_frame_count, "gap": self.gap_count}
        counts |= {f"{kind} event": count for kind, count in self.event_counts.items()}
        return ", ".join(
            [
                _format_count(self.frame_count, "frame"),
                f"{self.face_frame_count} with a face",
                *(_format_count(count, noun) for noun, count in counts.items() if count),
            ]
        )


class SummaryAccumulator:
    """Counts the records of one recording."""

    def __init__(self) -> None:
        self._frame_count = 0
        self._face_frame_count = 0
        self._gap_count = 0
        self._event_counts = Counter[str]()
        self._bad_frame_counts = Counter[str]()
        self._first_errors: dict[str, str] = {}

    def add(self, record: FrameRecord) -> None:
        self._frame_count += 1
        self._face_frame_count += bool(record.faces)
        self._gap_count += len(record.gaps)
        if record.events:
            self._event_counts.update(event.kind.value for event in record.events if not event.ongoing)
        if record.error:
            source = record.recorded.source
            self._bad_frame_counts[source] += 1
            self._first_errors.setdefault(source, f"frame {record.recorded.index}: {record.error}")

    def build_summary(self, warnings: Iterable[str]) -> Summary:
        """Return the counts, with `warnings` and one more for each source that had bad frames.

        Raises:
            InputError: If no frame was usable.
        """
        bad_frame_warnings = [
            f"{_format_count(count, 'bad frame')} in {source}, from {self._first_errors[source]}"
            for source, count in self._bad_frame_counts.items()
        ]
        bad_frame_count = self._bad_frame_counts.total()
        if bad_frame_count == self._frame_count:
            cause = "no frame could be decoded" if bad_frame_count else "no frames between --start and --end"
            raise InputError("; ".join([cause, *bad_frame_warnings, *warnings]))
        return Summary(
            frame_count=self._frame_count,
            face_frame_count=self._face_frame_count,
            bad_frame_count=bad_frame_count,
            gap_count=self._gap_count,
            event_counts=dict(sorted(self._event_counts.items())),
            warnings=[*warnings, *bad_frame_warnings],
        )


def _format_count(count: int, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 's'}"
