"""Signals of a stream of any length, reduced to a fixed number of time bins."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

MAX_BIN_COUNT = 512
_INITIAL_BIN_NS = 10_000_000
_MAX_PENDING_SAMPLES = 256


class Sample(NamedTuple):
    """The signals at one frame. An unknown value is NaN, and a flag is 0 or 1."""

    has_face: float
    has_readable_eye: float
    is_drowsy: float
    openness: float
    gaze_yaw_deg: float
    gaze_pitch_deg: float
    perclos: float
    speed_kmh: float


class BinnedSignal(NamedTuple):
    """One value per bin, or NaN for a bin without a known sample."""

    mean: NDArray[np.float64]
    minimum: NDArray[np.float64]
    maximum: NDArray[np.float64]


class Timeline:
    """Statistics of each `Sample` field per bin from `start_ns`. Bins are merged in pairs as time grows."""

    def __init__(self, start_ns: int) -> None:
        self.start_ns = start_ns
        self.bin_ns = _INITIAL_BIN_NS
        self._bin_index = 0
        # Samples of the current bin, which are reduced together because each NumPy call has a fixed cost.
        self._pending: list[Sample] = []
        shape = MAX_BIN_COUNT, len(Sample._fields)
        self._counts, self._sums = np.zeros(shape), np.zeros(shape)
        self._minima, self._maxima = np.full(shape, np.nan), np.full(shape, np.nan)

    @property
    def bin_count(self) -> int:
        return self._bin_index + 1

    def add(self, time_ns: int, sample: Sample) -> None:
        """Add `sample`. `time_ns` must not decrease between calls."""
        elapsed_ns = time_ns - self.start_ns
        if elapsed_ns // self.bin_ns != self._bin_index or len(self._pending) >= _MAX_PENDING_SAMPLES:
            self.merge_bins(elapsed_ns // MAX_BIN_COUNT + 1)
            self._bin_index = elapsed_ns // self.bin_ns
        self._pending.append(sample)

    def merge_bins(self, min_bin_ns: int) -> None:
        """Reduce the pending samples, and double `bin_ns` until it is at least `min_bin_ns`."""
        self._reduce_pending()
        while self.bin_ns < min_bin_ns:
            for values, combine, empty_value in (
                (self._counts, np.add, 0),
                (self._sums, np.add, 0),
                (self._minima, np.fmin, np.nan),
                (self._maxima, np.fmax, np.nan),
            ):
                values[: MAX_BIN_COUNT // 2] = combine(values[::2], values[1::2])
                values[MAX_BIN_COUNT // 2 :] = empty_value
            self.bin_ns *= 2
            self._bin_index //= 2

    def get_signal(self, field_name: str) -> BinnedSignal:
        """Return the statistics of a `Sample` field, up to the last call of `merge_bins`."""
        column = np.s_[: self.bin_count, Sample._fields.index(field_name)]
        counts = self._counts[column]
        mean = self._sums[column] / np.where(counts > 0, counts, np.nan)
        return BinnedSignal(mean, self._minima[column], self._maxima[column])

    def _reduce_pending(self) -> None:
        if not self._pending:
            return
        samples, index = np.array(self._pending, float), self._bin_index
        self._pending.clear()
        is_known = np.isfinite(samples)
        self._counts[index] += is_known.sum(axis=0)
        self._sums[index] += samples.sum(axis=0, where=is_known)
        self._minima[index] = np.fmin(self._minima[index], np.fmin.reduce(samples))
        self._maxima[index] = np.fmax(self._maxima[index], np.fmax.reduce(samples))
