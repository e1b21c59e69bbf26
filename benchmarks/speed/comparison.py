"""The inputs and the results of a speed measurement."""

import math
import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from benchmarks import report
from eye_detection_ros import Config

ROOT = Path(__file__).resolve().parents[2]


@dataclass(frozen=True)
class BenchmarkRun:
    """The options of one benchmark run."""

    data_dir: Path
    config: Config
    with_peer: bool
    length: float = 1
    """Scales the number of frames and of repetitions."""
    chain_command: Sequence[str] = ()
    """Starts `benchmarks.speed.chain_worker`. Empty to leave the Landmarker and Intel's networks out."""

    def scale_count(self, full_count: int) -> int:
        return max(1, round(full_count * self.length))

    @property
    def changed_parameters(self) -> dict[str, object]:
        specs = Config.get_parameter_specs()
        values = {name: getattr(self.config, name) for name in specs}
        return {name: value for name, value in values.items() if value != specs[name].default}


class Comparison(NamedTuple):
    """One metric for which lower is better. A peer that was not run has NaN."""

    title: str
    ours: float
    peer: float
    """Face Mesh's value."""
    unit: str = "ms"
    goal: float | None = None
    """The required ratio of `peer` to `ours`."""
    remark: str = ""
    chain: float = math.nan
    """The value of the Face Landmarker followed by Intel's gaze network."""

    def format_cells(self) -> dict[str, str]:
        """Return the table row by column name. A column that does not apply is empty."""
        digit_count = 0 if self.unit == "MB" else 2

        def format_peer(value: float) -> tuple[str, str]:
            if math.isnan(value):
                return "", ""
            # Noise can put a small cost at or below the baseline that was subtracted from it.
            ratio = value / self.ours if self.ours > 0 else math.nan
            # The ratio is rounded down, so that a missed goal never reads as met.
            return report.format_value(value, self.unit, digit_count), report.format_value(
                ratio * 10 // 1 / 10, "", 1
            )

        goal = ""
        if self.goal is not None and not math.isnan(self.peer):
            goal = f"{self.goal:g}: {report.format_status(self.ours * self.goal <= self.peer)}"
        return {
            "This package": report.format_value(self.ours, self.unit, digit_count),
            **dict(zip(("Face Mesh", "Speed-up"), format_peer(self.peer), strict=True)),
            "Goal": goal,
            **dict(zip(("Landmarker + Intel", "Speed-up over it"), format_peer(self.chain), strict=True)),
            "Faces reported": self.remark,
        }


def format_comparisons(title: str, comparisons: Sequence[Comparison]) -> str:
    """Return a Markdown table without the columns that are empty in every row."""
    rows = [{title: comparison.title, **comparison.format_cells()} for comparison in comparisons]
    header = [name for name in rows[0] if any(row[name] for row in rows)]
    return report.format_table(header, ([row[name] for name in header] for row in rows))


def format_coverage(*fractions: float) -> str:
    """Format each detector's faces as a fraction of those in view: losing a face would look like speed."""
    return " / ".join(report.format_value(100 * fraction, "%", 0) for fraction in fractions)


def get_child_environment() -> dict[str, str]:
    """Return an environment in which a child process imports the built package and then the benchmarks."""
    return {**os.environ, "PYTHONPATH": os.pathsep.join(filter(None, [os.getenv("PYTHONPATH"), str(ROOT)]))}
