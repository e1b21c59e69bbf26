import random

import pytest

from eye_detection_ros.stream_clock import StreamClock

FRAME_NS = 40_000_000


def test_monotonic_time_increases_for_any_stamps():
    generator, clock, stamp_ns, times_ns = random.Random(0), StreamClock(), 0, []
    for _ in range(2000):
        stamp_ns += generator.choice([FRAME_NS, FRAME_NS, 0, 1, -FRAME_NS, 10**10, -(10**16), 10**16])
        clock.advance(stamp_ns, generator.choice([None, 0, generator.randrange(10**10)]))
        times_ns.append((clock.monotonic_ns, clock.now_ns))
    monotonic_ns, now_ns = map(list, zip(*times_ns, strict=True))
    assert monotonic_ns == sorted(set(monotonic_ns))
    assert now_ns == sorted(now_ns)


@pytest.mark.parametrize(
    "get_received_ns",
    [
        lambda index: index // 10 * 10 * FRAME_NS,
        lambda index: index * FRAME_NS + (index > 50) * 10**11,
        lambda index: index * FRAME_NS // (1 if index < 50 else 20),
        lambda _: 0,
    ],
    ids=["bursts", "a paused replay", "a change of replay speed", "constant"],
)
def test_regular_stamps_are_used_whatever_the_receive_times(get_received_ns):
    clock = StreamClock()
    for index in range(100):
        assert clock.advance(index * FRAME_NS, get_received_ns(index))
        assert (clock.now_ns, clock.uses_receive_time) == (index * FRAME_NS, False)


@pytest.mark.parametrize(("receive_gap_ns", "expected_ns"), [(2 * 10**9, 4 * 10**9), (FRAME_NS // 2, 0)])
def test_the_receive_time_distinguishes_a_gap_from_a_jump_at_double_speed(receive_gap_ns, expected_ns):
    clock = StreamClock()
    for index in range(51):
        clock.advance(index * FRAME_NS, index * FRAME_NS // 2)
    clock.advance(50 * FRAME_NS + 4 * 10**9, 25 * FRAME_NS + receive_gap_ns)
    assert (clock.skipped_ns, clock.uses_receive_time) == (expected_ns, not expected_ns)


def test_the_stamps_are_used_again_after_a_jump():
    clock = StreamClock()
    for index in range(100):
        clock.advance(index * FRAME_NS + (index >= 10) * 10**10, index * FRAME_NS)
    assert (clock.now_ns, clock.uses_receive_time) == (99 * FRAME_NS, False)


def test_one_outlier_without_a_receive_time_loses_no_time():
    clock = StreamClock()
    usable = [clock.advance(stamp_ns) for stamp_ns in (10**18, 10**18 + FRAME_NS, 0, 10**18 + 3 * FRAME_NS)]
    assert (usable, clock.now_ns) == ([True, True, False, True], 3 * FRAME_NS)
