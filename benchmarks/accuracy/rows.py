"""The rows of the accuracy tables: each measurement, its metrics and their goals."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

from benchmarks.accuracy import directions, eye_state, fairface, localization, scenes, streams
from benchmarks.accuracy.trial import Trial


class Goal(NamedTuple):
    """A metric's target, and the direction in which it improves."""

    sign: int
    """1 if higher is better, -1 if lower is better, and 0 if neither is."""
    text: str = ""
    is_met: Callable[[float, float], bool | None] = lambda _value, _peer_value: None
    """Takes this package's value and the peer's. Returns None if they do not decide it."""


def require_at_least(limit: float, unit: str = "%") -> Goal:
    return Goal(1, f"at least {limit:g}{unit}", lambda value, _: value >= limit)


def require_at_most(limit: float, unit: str = "%") -> Goal:
    return Goal(-1, f"at most {limit:g}{unit}" if limit else "none", lambda value, _: value <= limit)


def _compare_with_peer(sign: int, text: str, rule: Callable[[float, float], bool]) -> Goal:
    return Goal(sign, text, lambda value, peer: None if math.isnan(peer) else rule(value, peer))


HIGHER = Goal(1)
LOWER = Goal(-1)
ABOVE_PEER = _compare_with_peer(
    1, "above the peer, or 100%", lambda value, peer: value > peer or value == 100
)
BELOW_PEER = _compare_with_peer(-1, "below the peer, or none", lambda value, peer: value < peer or value == 0)
_PEER_ERROR = _compare_with_peer(-1, "at most the peer's", lambda value, peer: value <= peer)
_PEER_LAG = _compare_with_peer(-1, "the peer's + 1 ms", lambda value, peer: value <= max(peer, 0) + 1)
_UNIT_GAIN = Goal(0, "0.9 to 1.1", lambda value, _: 0.9 <= value <= 1.1)


class Metric(NamedTuple):
    """One line of a table."""

    title: str
    """`{portraits}` stands for the name of the portrait set."""
    goal: Goal
    unit: str = "%"
    digits: int = 1


class Row(NamedTuple):
    """One measurement, which returns a value for each of its metrics."""

    measure: Callable[[Trial], Sequence[float]]
    metrics: list[Metric]


def _list_state_metrics(source: str, goal: Goal) -> list[Metric]:
    return [
        Metric(f"{source}: open faces correct", goal),
        Metric(f"{source}: closed faces correct", goal),
        Metric(f"{source}: winks correct", HIGHER),
        Metric(f"{source}: mirrored winks correct", HIGHER),
    ]


def _build_located_row(degrade: localization.Degradation, title: str, goal: Goal) -> Row:
    return Row(
        lambda trial: localization.measure_degraded(degrade, trial)[1:],
        [Metric(f"{title}: within 0.10", goal)],
    )


def _build_found_row(degrade: localization.Degradation, title: str) -> Row:
    metrics = [Metric(f"{title}: face found", ABOVE_PEER), Metric(f"{title}: within 0.10", ABOVE_PEER)]
    return Row(partial(localization.measure_degraded, degrade), metrics)


def _build_range_row(size: tuple[int, int]) -> Row:
    return Row(
        partial(streams.measure_range, size),
        [
            Metric(f"{size[1]}p stream, IOD 21 px: found within 2 s", require_at_least(95)),
            Metric(f"{size[1]}p stream, IOD 21 px: also within 0.10", require_at_least(95)),
            Metric(f"{size[1]}p stream, near face: found within 200 ms", require_at_least(95)),
        ],
    )


def _list_group_metrics(title: str, goal: Goal, overall_goal: Goal) -> list[Metric]:
    groups = [*(race.replace("_", "/") for race in fairface.RACES), *(f"age {age}" for age in fairface.AGES)]
    return [
        Metric(f"{title}: all", overall_goal),
        *(Metric(f"{title}: {group}", goal) for group in groups),
        Metric(f"{title}: largest deviation of a group", require_at_most(2, " points"), "points"),
    ]


_LOCALIZATION = {
    "pupils": Row(
        localization.measure_pupils,
        [
            Metric("{portraits} within 0.025", require_at_least(82)),
            Metric("{portraits} within 0.05", require_at_least(98)),
            Metric("{portraits} within 0.10", require_at_least(99.9), digits=2),
            Metric("{portraits} within 0.05, labels unshifted", HIGHER),
        ],
    ),
    "tracked_pupils": Row(
        localization.measure_tracked_pupils,
        [
            Metric("{portraits} through `track`, within 0.025", require_at_least(82)),
            Metric("{portraits} through `track`, within 0.05", require_at_least(98)),
        ],
    ),
    "web": Row(localization.measure_web_faces, [Metric("Web faces within 0.10 of the eye's center", HIGHER)]),
    "face_free": Row(
        localization.measure_false_faces, [Metric("Face-free images with a face", require_at_most(0))]
    ),
    "duplicates": Row(
        localization.measure_duplicates,
        [
            Metric("One person reported twice", require_at_most(0), digits=2),
            Metric("The same in close-ups", require_at_most(0)),
        ],
    ),
    "jitter": Row(
        streams.measure_jitter, [Metric("Jitter on a still head, of the IOD", require_at_most(0.1), digits=3)]
    ),
    "lag": Row(
        streams.measure_lag,
        [
            Metric("Lag at an amplitude of 1 IOD", _PEER_LAG, "ms"),
            Metric("Error in that motion, of the IOD", LOWER, digits=2),
            Metric("Lag at an amplitude of 0.1 IOD", LOWER, "ms"),
        ],
    ),
}

_RANGE = {
    "new_face": Row(
        streams.measure_acquisition,
        [
            Metric("VGA stream: delay for a new face, mean", LOWER, "ms", 0),
            Metric("VGA stream: delay for a new face, maximum", require_at_most(200, " ms"), "ms", 0),
            Metric("VGA stream: delay for a second face, maximum", LOWER, "ms", 0),
        ],
    ),
    "range_720p": _build_range_row(scenes.HD),
    "range_1080p": _build_range_row(scenes.FULL_HD),
    "false_tracks": Row(
        streams.measure_false_tracks,
        [Metric(f"Face-free {height}p streams with a face", LOWER) for height in (720, 1080)],
    ),
    "small": _build_located_row(scenes.make_distant, "VGA still, IOD 21 px", require_at_least(99)),
    "small_1080p": Row(
        localization.measure_distant_stills,
        [Metric("1080p still, IOD 21 px: within 0.10", require_at_least(95))],
    ),
    "far_video": Row(streams.measure_distant_clips, [Metric("Distant person: frames with one face", HIGHER)]),
    "print": Row(
        localization.measure_clothing_print,
        [
            Metric(f"Face printed on clothing: wearer first, in {mode}", require_at_least(100))
            for mode in ("stills", "streams")
        ],
    ),
    "noise": Row(
        streams.measure_noise_frames,
        [Metric("Noise-only frames after a track: face reported", require_at_most(0))],
    ),
}

_DIRECTIONS = {
    "gaze": Row(
        directions.measure_gaze,
        [
            Metric("Columbia Gaze: mean gaze error", require_at_most(4.5, "°"), "°"),
            Metric("Columbia Gaze: yaw gain", _UNIT_GAIN, "", 2),
            Metric("Columbia Gaze: pitch gain", _UNIT_GAIN, "", 2),
            Metric("Columbia Gaze: images with a gaze", HIGHER),
            Metric("Columbia Gaze: head yaw error", _PEER_ERROR, "°"),
        ],
    ),
    "wild_pose": Row(
        directions.measure_wild_head_pose,
        [
            Metric(f"FairFace: head {angle}, difference from the reference", _PEER_ERROR, "°")
            for angle in ("yaw", "pitch")
        ],
    ),
    "head_pose": Row(
        directions.measure_nominal_head_pose,
        [
            Metric("Nominal poses to 60° of yaw and 30° of pitch: found", HIGHER),
            Metric("Nominal poses: yaw error", require_at_most(8, "°"), "°"),
            Metric("Nominal poses: pitch error", require_at_most(8, "°"), "°"),
        ],
    ),
    "steep": Row(directions.measure_steep_pitch, [Metric("Nominal pitch of 60°: pitch error", LOWER, "°")]),
}

_HARD_CONDITIONS = {
    "roll": _build_located_row(scenes.apply_roll, "35° of roll", require_at_least(99)),
    "lying": _build_located_row(scenes.apply_large_roll, "50 to 110° of roll", HIGHER),
    "veil": _build_located_row(scenes.add_veil, "Veiled", HIGHER),
    "dim": _build_located_row(scenes.reduce_light, "An eighth of the light", require_at_least(99)),
    "close_up": _build_located_row(scenes.make_close_up, "Close-ups", HIGHER),
    "side_light": _build_found_row(scenes.apply_side_light, "Strong side light"),
    "backlit": _build_found_row(scenes.apply_backlight, "Backlit"),
    "brow": _build_found_row(scenes.crop_at_brow, "Cropped at the brow"),
    "jump": Row(
        streams.measure_jumps,
        [Metric(f"Jump of 0.6 IOD: {outcome}", BELOW_PEER) for outcome in ("mislocated", "missed")],
    ),
    "masks": Row(
        localization.measure_masked_faces,
        [
            Metric("Masked faces over a tenth of the image width: found", ABOVE_PEER),
            Metric("Masked faces of any size: found", ABOVE_PEER),
        ],
    ),
    "yaw": Row(
        localization.measure_pupils_under_yaw,
        [
            Metric(f"{yaw_deg}° of yaw: nearer pupil within {limit}", goal)
            for yaw_deg in (45, 60)
            for limit, goal in (("0.10", ABOVE_PEER), ("0.05", HIGHER))
        ],
    ),
}

_EYE_STATE = {
    "open_closed": Row(
        eye_state.measure_web_portraits, _list_state_metrics("Web portraits", require_at_least(97.5))[:2]
    ),
    "narrow": Row(
        eye_state.measure_narrow_eyes,
        [
            Metric("FairFace narrow eyes: both open", require_at_least(99)),
            Metric("FairFace narrow eyes: a wink", LOWER),
            Metric("FairFace downcast eyes: both closed", require_at_most(25)),
            Metric("FairFace closed eyes: both closed", require_at_least(97.5)),
            Metric("Simulated cabin light, narrow eyes: both open", HIGHER),
            Metric("Simulated cabin light, downcast eyes: both closed", require_at_most(20)),
            Metric("Simulated cabin light, closed eyes: both closed", require_at_least(95)),
        ],
    ),
    "cabin": Row(
        eye_state.measure_cabin,
        [
            Metric("Infrared cabin: face found", require_at_least(99)),
            Metric("Infrared cabin, open eyes: both closed", require_at_most(0.5)),
            Metric("Infrared cabin, closed eyes: both closed", require_at_least(95)),
        ],
    ),
    "unreadable": Row(
        eye_state.measure_unreadable_eyes,
        [
            Metric("Open eyes, IOD 21 px, blur, noise and JPEG: both closed", require_at_most(0.5)),
            Metric("Closed eyes in a tenth of the light, with noise: one open", LOWER),
        ],
    ),
    "winks": Row(eye_state.measure_winks, _list_state_metrics("Yale", require_at_least(97))),
    "pasted_lids": Row(
        eye_state.measure_pasted_lids, _list_state_metrics("Pasted lids", require_at_least(97))
    ),
    "hard_web": Row(eye_state.measure_hard_web_faces, _list_state_metrics("Hard web faces", HIGHER)),
    "covered": Row(
        localization.measure_covered_eye,
        [
            Metric("One eye covered: the other within 0.10", ABOVE_PEER),
            Metric("One eye covered: it is hidden", require_at_least(95)),
            Metric("One eye covered: it is closed", require_at_most(1)),
            Metric("One eye covered: the other is hidden", LOWER),
        ],
    ),
    "glare": Row(
        eye_state.measure_glare,
        [
            Metric("Glare over one eye: it is hidden", require_at_least(95)),
            Metric("Glare over one eye: it is closed", require_at_most(1)),
        ],
    ),
    "sunglasses": Row(
        eye_state.measure_sunglasses,
        [
            Metric("Sunglasses: face found", HIGHER),
            Metric("Sunglasses: eyes hidden", require_at_least(95)),
            Metric("Sunglasses: eyes closed", require_at_most(1)),
            Metric("Sunglasses: eyes open", BELOW_PEER),
        ],
    ),
    "glasses": Row(
        eye_state.measure_clear_glasses, [Metric("Clear glasses: eyes hidden", require_at_most(2))]
    ),
    "plain": Row(eye_state.measure_plain_eyes, [Metric("{portraits}, unaltered: eyes hidden", LOWER)]),
    "blur": Row(eye_state.measure_motion_blur, [Metric("Motion blur: eyes closed", BELOW_PEER)]),
    "looking_down": Row(
        eye_state.measure_head_down,
        [Metric("Head 60° down: face found", HIGHER), Metric("Head 60° down: eyes closed", BELOW_PEER)],
    ),
    "hand": Row(
        eye_state.measure_occluded_closure,
        [
            Metric("A hand over closed eyes: frames with the face", ABOVE_PEER),
            Metric("A hand over closed eyes: segments of the closure", require_at_most(1, ""), "", 0),
        ],
    ),
    "infrared": Row(
        eye_state.measure_infrared_crops,
        [
            Metric("Infrared eye crops: median pupil error", LOWER, "px"),
            Metric("Infrared eye crops: pupil within 5% of the width", HIGHER),
            Metric("Infrared eye crops: open eyes correct", HIGHER),
            Metric("Infrared eye crops: closed eyes correct", HIGHER),
        ],
    ),
}

_GROUPS = {
    "groups": Row(
        fairface.measure_groups,
        [
            *_list_group_metrics("Face found", HIGHER, HIGHER),
            *_list_group_metrics("False closure", LOWER, require_at_most(1.3)),
        ],
    )
}

TABLES = {
    "Pupils and tracking": _LOCALIZATION,
    "Range and false faces": _RANGE,
    "Gaze and head pose": _DIRECTIONS,
    "Eye state": _EYE_STATE,
    "Hard conditions": _HARD_CONDITIONS,
    "Race and age": _GROUPS,
}
ROWS = {name: row for rows in TABLES.values() for name, row in rows.items()}

# The peer takes about 20 times as long per image, so it runs on at most this many images or streams per row.
PEER_LIMITS = (
    dict.fromkeys(ROWS, 100)
    | dict.fromkeys(("pupils", "gaze", "wild_pose", "open_closed", "narrow", "cabin", "groups"), 1521)
    | dict.fromkeys(("jitter", "lag", "jump", "new_face", "noise"), 6)
    | dict.fromkeys(("range_720p", "range_1080p", "false_tracks"), 0)
    | {"tracked_pupils": 300}
)
