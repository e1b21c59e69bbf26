import pytest

from benchmarks.driver_rules import RULE_TESTS, run_rule_test
from benchmarks.driver_scenarios import SCENARIOS, Stream
from eye_detection_ros import Config


@pytest.mark.parametrize("rule_test", RULE_TESTS, ids=lambda rule_test: rule_test.name)
def test_each_rule_passes_at_the_lowest_frame_rate(rule_test):
    passed, delay_s = run_rule_test(rule_test, 5)
    assert passed, f"delay of {delay_s} s"


def test_a_late_or_unexpected_warning_fails():
    assert not run_rule_test(RULE_TESTS[0]._replace(deadline_s=2.5), 5)[0]
    assert not run_rule_test(RULE_TESTS[0]._replace(deadline_s=float("inf")), 5)[0]


@pytest.mark.slow
@pytest.mark.parametrize("name", SCENARIOS)
def test_each_scenario_passes_on_a_real_face(data_dir, name):
    scenario = SCENARIOS[name]
    person = list(scenario.read_people(data_dir))[2]
    assert scenario.check(Stream(Config()), person)
