"""A metric's value with its display format and regression rule, and a histogram for quantile metrics."""

import math
from collections import Counter
from dataclasses import dataclass
from enum import Enum, auto
from typing import NamedTuple, TypeAlias

from eye_detection_ros.evaluation.metrics import compute_ratio

_BINS_PER_OCTAVE = 100
_HISTOGRAM_EPSILON = 1e-9


class Unit(NamedTuple):
    """Display format of a value."""

    scale: float
    decimal_count: int
    suffix: str

    def format(self, value: float) -> str:
        return f"{value * self.scale:,.{self.decimal_count}f}{self.suffix}" if math.isfinite(value) else "n/a"


COUNT = Unit(1, 0, "")
RATE = Unit(1, 1, "")
GAIN = Unit(1, 2, "")
IOD = Unit(1, 4, "")
DEGREES = Unit(1, 1, " deg")
PERCENT = Unit(100, 1, "%")
FINE_PERCENT = Unit(100, 2, "%")
SECONDS = Unit(1, 1, " s")
FINE_SECONDS = Unit(1, 2, " s")
SECONDS_AS_MS = Unit(1000, 0, " ms")
MILLISECONDS = Unit(1, 2, " ms")


class Objective(Enum):
    """The direction in which a metric improves."""

    MAXIMIZE = auto()
    MINIMIZE = auto()
    APPROACH_ZERO = auto()
    APPROACH_ONE = auto()
    NONE = auto()


@dataclass(frozen=True)
class Metric:
    key: str
    """Name in the JSON file and for `--tolerance`."""
    title: str
    value: float
    """NaN if there were no samples."""
    unit: Unit = COUNT
    objective: Objective = Objective.NONE
    tolerance: float = 0.0
    """Default for the degradation from a baseline that is not yet a regression."""
    support: str = ""
    """The sample counts behind `value`, for display."""
    is_hidden_if_zero: bool = False
    """Whether tables omit the metric when it is zero for all candidates."""

    @classmethod
    def from_counts(
        cls, key: str, title: str, count: int, total: int, objective: Objective = Objective.MAXIMIZE
    ) -> "Metric":
        """Return the fraction `count / total`."""
        return cls(
            key, title, compute_ratio(count, total), PERCENT, objective, support=f"{count:,} of {total:,}"
        )

    @property
    def text(self) -> str:
        return self.unit.format(self.value)

    def compute_degradation(self, reference: float) -> float:
        """Return how much worse `value` is than `reference`: negative if better, NaN if not comparable."""
        return {
            Objective.MAXIMIZE: reference - self.value,
            Objective.MINIMIZE: self.value - reference,
            Objective.APPROACH_ZERO: abs(self.value) - abs(reference),
            Objective.APPROACH_ONE: abs(self.value - 1) - abs(reference - 1),
            Objective.NONE: math.nan,
        }[self.objective]


Sections: TypeAlias = dict[str, list[Metric]]
"""Metrics by table heading."""


class Histogram:
    """Mean and quantiles of non-negative values in bounded memory. Quantiles are accurate to 0.4%."""

    def __init__(self) -> None:
        self.count = 0
        self._sum = 0.0
        self._bin_counts: Counter[int] = Counter()

    @property
    def mean(self) -> float:
        return compute_ratio(self._sum, self.count)

    def add(self, value: float) -> None:
        """Count `value`, unless it is NaN or infinite."""
        if math.isfinite(value):
            self.count += 1
            self._sum += value
            self._bin_counts[round(math.log2(max(value / _HISTOGRAM_EPSILON, 1)) * _BINS_PER_OCTAVE)] += 1

    def compute_quantile(self, fraction: float) -> float:
        cumulative_count = 0
        for index, count in sorted(self._bin_counts.items()):
            cumulative_count += count
            if cumulative_count >= fraction * self.count:
                return _HISTOGRAM_EPSILON * math.pow(2, index / _BINS_PER_OCTAVE) if index else 0.0
        return math.nan
