"""Frame labels. Recorded results replace the detector wherever a metric must be exact."""

import csv
from pathlib import Path

import cv2
import numpy as np
import pytest

from eye_detection_ros.cli.main import main

CENTER_COLUMNS = ("right_x", "right_y", "left_x", "left_y")
CENTERS = (100, 100, 200, 100)
NO_FACE = ("",) * 4


def test_centers_regions_misses_and_false_faces_are_counted(evaluate, bags, build_face):
    unlabelled_face = build_face((400, 300), (450, 300), face_id=2)
    results = [
        [build_face()],
        [build_face(left=(204, 100))],
        [build_face(right=(100, 120)), unlabelled_face],
        [],
        [unlabelled_face],
        [],
    ]
    bags.write("bag", {"/eyes": results})
    rows = [(bags.get_stamp_ns(index), *(CENTERS if index < 4 else NO_FACE)) for index in range(6)]
    result = evaluate("bag", "--recorded", labels=[("stamp_ns", *CENTER_COLUMNS), *rows])
    expected = {
        "within_0.025": 1 / 4,
        "within_0.05": 2 / 4,
        "within_0.1": 2 / 4,
        "within_0.25": 3 / 4,
        "median_error": (0.04 + 0.2) / 2,
        "regions": 2 / 4,
        "regions_of_found": 2 / 3,
        "missed_faces": 1,
        "false_faces": 2,
        "face_free_wrong": 1 / 2,
        "labelled_frames": 6,
    }
    assert {key: result.metrics[key] for key in expected} == pytest.approx(expected)
    assert result.candidate["success_curve"]["0.045"] == 0.5
    assert [(item["fault"], item["frame"]) for item in result.candidate["worst_frames"][:3]] == [
        ("missed_face", 3),
        ("false_face", 2),
        ("centre_error", 2),
    ]
    assert "75.0%" in result.stdout
    assert result.status == 0


def test_label_shift_applies_and_unshifted_rate_is_also_reported(evaluate, bags, build_face):
    bags.write("bag", {"/eyes": [[build_face((100, 100), (120, 100))]]})
    labels = [("stamp_ns", *CENTER_COLUMNS), (bags.get_stamp_ns(0), 100.5, 100.5, 120.5, 100.5)]
    shifted = evaluate("bag", "--recorded", "--label-shift", "-0.5", labels=labels).metrics
    assert (shifted["within_0.025"], shifted["unshifted_within_0.025"]) == (1, 0)
    assert evaluate("bag", "--recorded", labels=labels).metrics["within_0.025"] == 0


def test_a_state_is_wrong_when_hidden_or_missed_and_other_faces_are_not_false(evaluate, bags, build_face):
    small = build_face((400, 300), (420, 300), face_id=2)
    states = [("closed", "closed"), ("closed", "hidden"), ("open", "open")]
    bags.write("bag", {"/eyes": [*([build_face(states=pair), small] for pair in states), []]})
    rows = [
        (bags.get_stamp_ns(index), state) for index, state in enumerate(["closed", "closed", "open", "open"])
    ]
    result = evaluate("bag", "--recorded", labels=[("stamp_ns", "state"), *rows])
    assert [result.metrics[f"state_{name}"] for name in ("faces", "closed", "open")] == [0.5, 0.75, 0.5]
    assert result.candidate["states"] == {
        "closed": {"closed": 3, "hidden": 1},
        "open": {"missed": 2, "open": 2},
    }
    assert "false_faces" not in result.metrics


def test_rounded_stamps_match_and_label_of_dropped_frame_is_unused(evaluate, bags, build_face):
    bags.write("bag", {"/eyes": [[build_face()], None, [build_face()]]})
    rows = [(f"{bags.get_stamp_ns(index) / 1e9:.3f}", *CENTERS) for index in range(3)]
    result = evaluate("bag", "--recorded", labels=[("stamp_s", *CENTER_COLUMNS), *rows])
    assert result.metrics["labelled_frames"] == 2
    assert "1 of 3 labelled frames are not in the input" in result.stderr


def test_labels_that_match_no_frame_are_rejected_with_the_stamp_range(evaluate, bags, build_face):
    bags.write("bag", {"/eyes": [[build_face()]] * 3})
    result = evaluate("bag", "--recorded", labels=[("stamp_s", *CENTER_COLUMNS), (0.04, *CENTERS)])
    assert (result.status, result.document) == (1, None)
    assert "has stamps from 1700000000.123 to 1700000000.203 s" in result.stderr


def test_two_cameras_require_labels_with_a_source(evaluate, bags, build_face):
    bags.write("bag", {"/a/eyes": [[build_face()]], "/b/eyes": [[]]})
    labels = [("stamp_ns", *CENTER_COLUMNS), (bags.get_stamp_ns(0), *CENTERS)]
    assert "bag /a/eyes and bag /b/eyes" in evaluate("bag", "--recorded", labels=labels).stderr
    assert evaluate("bag", "--eyes-topic", "/b/eyes", labels=labels).metrics["missed_faces"] == 1
    named = [(*labels[0], "topic"), (*labels[1], "/a/image_raw")]
    assert evaluate("bag", "--recorded", labels=named).metrics["missed_faces"] == 0


def test_labels_with_swapped_sides_cause_a_warning(evaluate, bags, build_face):
    bags.write("bag", {"/eyes": [[build_face()]]})
    result = evaluate(
        "bag",
        "--recorded",
        labels=[("stamp_ns", *CENTER_COLUMNS), (bags.get_stamp_ns(0), 200, 100, 100, 100)],
    )
    assert "right and left swapped" in result.stderr


@pytest.fixture
def write_portraits(tmp_path, gray_portrait, portrait_eyes):
    """Return a function that writes the portrait under each name and returns its pupil centers."""

    def write_images(*names):
        for name in names:
            (tmp_path / name).parent.mkdir(exist_ok=True, parents=True)
            cv2.imwrite(str(tmp_path / name), gray_portrait)
        return (*portrait_eyes[0], *portrait_eyes[1])

    return write_images


@pytest.mark.slow
def test_each_method_with_each_parameter_file_is_a_column(evaluate, write_portraits):
    centers = write_portraits("set/a.png", "set/unlabelled.png")
    Path("one.yaml").write_text("max_faces: 1")
    Path("two.yaml").write_text("/**:\n  ros__parameters:\n    max_faces: 2")
    files, methods = ("--params", "one.yaml", "--params", "two.yaml"), ("network", "edge_pca")
    result = evaluate(
        "set",
        *files,
        *(f"--method={name}" for name in methods),
        labels=[("image", *CENTER_COLUMNS), ("a.png", *centers)],
    )
    assert [
        (
            item["name"],
            item["settings"]["method"],
            item["settings"]["max_faces"],
            item["figures"]["within_0.25"],
        )
        for item in result.document["candidates"]
    ] == [
        ("one network", "network", 1, 1),
        ("one edge_pca", "edge_pca", 1, 1),
        ("two network", "network", 2, 1),
        ("two edge_pca", "edge_pca", 2, 1),
    ]
    assert result.metrics["frames"] == 1
    assert "cpu_mean_ms" in result.metrics


@pytest.mark.parametrize("name", ["set/day/a.png", "day/a.png", "A.PNG", "a", "day\\a.png", "C:\\old\\a.png"])
def test_an_image_may_be_named_in_any_form_that_matches_one_file(evaluate, write_portraits, name):
    centers = write_portraits("set/day/a.png", "set/night/b.png")
    assert evaluate("set", labels=[("image", *CENTER_COLUMNS), (name, *centers)]).metrics["within_0.25"] == 1


@pytest.mark.parametrize(
    ("name", "expected_message"), [("a.png", "set/night/a.png"), ("dusk/a.png", "dusk/a.png")]
)
def test_a_name_that_matches_two_files_or_none_is_rejected(evaluate, write_portraits, name, expected_message):
    centers = write_portraits("set/day/a.png", "set/night/a.png")
    assert expected_message in evaluate("set", labels=[("image", *CENTER_COLUMNS), (name, *centers)]).stderr


@pytest.mark.parametrize("input_name", ["set", "set/labels.csv"])
def test_labels_in_the_input_directory_are_used_and_a_corrupt_image_is_a_miss(
    evaluate, write_portraits, input_name
):
    centers = ",".join(map(str, write_portraits("set/a.png")))
    Path("set/corrupt.png").write_bytes(b"not an image")
    Path("set/labels.csv").write_text(
        f"image,{','.join(CENTER_COLUMNS)}\na.png,{centers}\ncorrupt.png,{centers}"
    )
    result = evaluate(input_name)
    assert [result.metrics[key] for key in ("within_0.25", "missed_faces", "bad_frames")] == [0.5, 1, 1]
    assert "corrupt.png" in result.stderr


@pytest.mark.slow
def test_video_frames_are_labelled_by_index_or_player_time(evaluate, gray_portrait, portrait_eyes):
    for name in ("one.avi", "two.avi"):
        video = cv2.VideoWriter(name, cv2.VideoWriter_fourcc(*"MJPG"), 10, gray_portrait.shape[::-1], False)
        for image in (np.zeros_like(gray_portrait), *[gray_portrait] * 5):
            video.write(image)
        video.release()
    centers = (*portrait_eyes[0], *portrait_eyes[1])
    for key, first, last in (("frame", 0, 5), ("time_s", 0.04, 0.46)):
        rows = [("video", key, *CENTER_COLUMNS), ("two", first, *NO_FACE), ("two", last, *centers)]
        metrics = evaluate("one.avi", "two.avi", labels=rows).metrics
        assert [metrics[key] for key in ("labelled_frames", "within_0.25", "false_faces")] == [2, 1, 0]
    assert "one.avi and two.avi" in evaluate("one.avi", "two.avi", labels=[row[1:] for row in rows]).stderr
    assert "--start" in evaluate("one.avi", "--start=0.1", labels=[("frame", "state"), (1, "open")]).stderr


def test_bioid_as_published_is_read_with_the_correct_sides(evaluate, data_dir):
    metrics = evaluate(data_dir / "test" / "bioid_original", "--label-shift=-0.5").metrics
    assert metrics["labelled_frames"] == 4
    assert metrics["within_0.25"] >= 0.75


def test_csv_of_a_bag_run_is_a_valid_label_file(evaluate, bags, gray_portrait):
    bags.write("@bag", {"/image": [gray_portrait] * 5})
    assert main(["run", "@bag", "--output", "run.csv"]) == 0
    metrics = evaluate("@bag", "--labels", "run.csv").metrics
    assert [metrics[key] for key in ("labelled_frames", "within_0.025", "false_faces")] == [5, 1, 0]


def test_csv_of_a_run_is_read_with_file_names_that_look_like_formulas(evaluate, write_portraits):
    names = ["-a.png", "@b.png", "=c.png", "+d.png", "'=c.png", "'e.png"]
    write_portraits(*(f"set/{name}" for name in names))
    assert main(["run", "set", "--output", "run.csv"]) == 0
    with Path("run.csv").open(newline="") as file:
        assert not any(row["file"].startswith(("-", "@", "=", "+")) for row in csv.DictReader(file))
    metrics = evaluate("set", "--labels", "run.csv").metrics
    assert (metrics["labelled_frames"], metrics["within_0.025"]) == (len(names), 1)


def test_name_matches_a_file_in_another_unicode_form(evaluate, write_portraits):
    centers = write_portraits("set/Rene\u0301 1.png")
    labels = [("image", *CENTER_COLUMNS), ("Ren\u00e9\u00a01.png", *centers)]
    assert evaluate("set", labels=labels).metrics["labelled_frames"] == 1


def test_unused_label_rows_and_skipped_files_cause_warnings(evaluate, write_portraits):
    centers = write_portraits("set/a.png")
    Path("set/b.heic").write_bytes(b"unsupported")
    result = evaluate("set", labels=[("image", *CENTER_COLUMNS), ("a.png", *centers), ("Total", *centers)])
    assert result.metrics["labelled_frames"] == 1
    for name in ("b.heic", "Total"):
        assert name in result.stderr
        assert any(name in warning for warning in result.candidate["notes"])


GAZE_COLUMNS = ("stamp_ns", "gaze_yaw_deg", "gaze_pitch_deg")


def test_gaze_labels_give_mean_error_gains_and_coverage(evaluate, bags, build_face):
    labelled = [(-10, 0), (10, 0), (0, -20), (0, 20), (5, 5)]
    results = [[build_face(gaze_deg=(0.8 * yaw, 0.5 * pitch))] for yaw, pitch in labelled[:4]]
    bags.write("bag", {"/eyes": [*results, []]})
    rows = [(bags.get_stamp_ns(index), *angles) for index, angles in enumerate(labelled)]
    result = evaluate("bag", "--recorded", labels=[GAZE_COLUMNS, *rows])
    expected = {"gaze_error_deg": 6, "gaze_yaw_gain": 0.8, "gaze_pitch_gain": 0.5, "gaze_coverage": 0.8}
    assert {key: result.metrics[key] for key in expected} == pytest.approx(expected, abs=1e-4)
    assert result.candidate["notes"] == []


def test_gaze_labels_with_the_opposite_sign_cause_a_warning(evaluate, bags, build_face):
    bags.write("bag", {"/eyes": [[build_face(gaze_deg=(angle, angle))] for angle in (-10, 10)]})
    rows = [(bags.get_stamp_ns(0), 10, -10), (bags.get_stamp_ns(1), -10, 10)]
    (warning,) = evaluate("bag", "--recorded", labels=[GAZE_COLUMNS, *rows]).candidate["notes"]
    assert "gaze_yaw_deg" in warning


def test_baseline_with_different_gaze_labels_is_rejected(evaluate, bags, build_face):
    bags.write("bag", {"/eyes": [[build_face()]]})
    evaluate("bag", "--recorded", "-o", "base.json", labels=[GAZE_COLUMNS, (bags.get_stamp_ns(0), 1, 2)])
    changed_labels = [GAZE_COLUMNS, (bags.get_stamp_ns(0), 1, 3)]
    assert "--baseline" in evaluate("bag", "--recorded", "--baseline=base.json", labels=changed_labels).stderr
