"""Greedy assignment and non-maximum suppression, for tracking, detection and evaluation."""

from collections.abc import Callable, Iterable
from typing import TypeVar

_Item = TypeVar("_Item")


def assign_greedily(costs: Iterable[tuple[float, int, int]]) -> dict[int, int]:
    """Return a one-to-one mapping from row index to column index, assigning the lowest cost first.

    Args:
        costs: One `(cost, row_index, column_index)` for each admissible pair. Ties go to the lower indices.
    """
    assignment: dict[int, int] = {}
    assigned_columns: set[int] = set()
    for _, row_index, column_index in sorted(costs):
        if row_index not in assignment and column_index not in assigned_columns:
            assignment[row_index] = column_index
            assigned_columns.add(column_index)
    return assignment


def suppress_non_maxima(
    items: Iterable[_Item], *, score: Callable[[_Item], float], overlaps: Callable[[_Item, _Item], bool]
) -> list[_Item]:
    """Return the `items` that overlap no retained item of higher `score`, in descending score.

    Args:
        items: The candidates. Of two with equal scores, the earlier has priority.
        score: Gives an item's priority.
        overlaps: Called as `overlaps(candidate, retained_item)`; true suppresses the candidate.
    """
    retained: list[_Item] = []
    for item in sorted(items, key=score, reverse=True):
        if not any(overlaps(item, other) for other in retained):
            retained.append(item)
    return retained
