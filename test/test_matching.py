"""Greedy assignment and non-maximum suppression."""

from eye_detection_ros.matching import assign_greedily, suppress_non_maxima


def test_the_lowest_cost_is_assigned_first_and_no_index_is_used_twice():
    costs = [(2.0, 0, 0), (1.0, 1, 0), (3.0, 0, 1), (0.5, 1, 2), (4.0, 2, 0)]
    assert assign_greedily(costs) == {1: 2, 0: 0}


def test_equal_costs_go_to_the_lower_indices():
    assert assign_greedily([(1.0, 1, 0), (1.0, 0, 1), (1.0, 0, 0)]) == {0: 0}


def test_a_suppressed_item_does_not_suppress_others():
    retained = suppress_non_maxima([1, 2, 3], score=float, overlaps=lambda one, other: abs(one - other) <= 1)
    assert retained == [3, 1]


def test_the_earlier_of_two_items_with_equal_scores_is_retained():
    assert suppress_non_maxima("ab", score=lambda _: 1.0, overlaps=lambda *_: True) == ["a"]
