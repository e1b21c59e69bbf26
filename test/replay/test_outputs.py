"""The contents of each output format."""

import csv
import json
import math
import os
import sys
from dataclasses import asdict, is_dataclass, replace

import av
import cv2
import numpy as np
import pytest
from mcap.reader import make_reader
from mcap.records import SummaryOffset
from mcap.stream_reader import StreamReader
from rosbags.highlevel import AnyReader

from eye_detection_ros import Config, EyeDetector, EyeState
from eye_detection_ros.cli import progress
from eye_detection_ros.driver import DriverState
from eye_detection_ros.pipeline import Pipeline
from eye_detection_ros.recordings import Selection, find_recordings


def assert_equal(written, value):
    """Compare parsed JSON with the API's value, field by field under the API's names."""
    if isinstance(written, dict):
        fields = {
            name: getattr(value, name) for name in (asdict(value) if is_dataclass(value) else value._fields)
        }
        assert written.keys() == fields.keys()
        for name in written:
            assert_equal(written[name], fields[name])
    elif isinstance(written, list):
        for item, expected in zip(written, value, strict=True):
            assert_equal(item, expected)
    elif isinstance(value, float):
        assert written is None if math.isnan(value) else written == pytest.approx(value, abs=1e-4)
    else:
        assert written == value


def read_csv_rows(path):
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file, restval=None, strict=True))


def read_mcap_messages(path):
    """Return each topic's messages, decoded by `rosbags` from the file's own definitions."""
    found = {}
    with AnyReader([path]) as reader:
        for connection, time_ns, data in reader.messages():
            found.setdefault(connection.topic, []).append(
                (time_ns, reader.deserialize(data, connection.msgtype))
            )
    return found


def read_video(path):
    with av.open(str(path)) as container:
        stream = container.streams.video[0]
        return stream.average_rate, [frame.to_ndarray(format="bgr24") for frame in container.decode(stream)]


@pytest.fixture
def drive(tmp_path, ros2, face):
    """Ten calibrated frames of a moving face in two splits, then an empty one."""
    images = [np.roll(face, index, axis=1) for index in range(10)] + [np.zeros_like(face)]
    entries = [ros2.build_camera_info(0, 320, 240, 400.0), *map(ros2.build_image, range(11), images)]
    return ros2.write_split_bag(tmp_path / "drive", [entries[:4], entries[4:]])


def test_a_photo_alone_prints_its_eyes(tmp_path, run_cli, parse_json_lines, face, face_eyes):
    cv2.imwrite(str(tmp_path / "photo.png"), face)
    result = run_cli("photo.png")
    (line,) = parse_json_lines(result.out)
    assert (result.status, line["source"], line["driver_state"]) == (0, "photo.png", None)
    for side, expected in zip(("right_eye", "left_eye"), face_eyes, strict=True):
        assert math.dist(line["faces"][0][side]["center"], expected) < 6
    assert "photo.png: face 1: right eye (10" in run_cli("photo.png", "--format", "txt").out
    assert [path.name for path in tmp_path.iterdir()] == ["photo.png"]


def test_stills_are_detected_independently(tmp_path, run_cli, parse_json_lines, face):
    images = [face, np.roll(face, 3, axis=1), face[:, ::-1].copy(), face]
    for number, image in enumerate(images):
        cv2.imwrite(str(tmp_path / f"{number}.png"), image)
    for line, image in zip(parse_json_lines(run_cli(tmp_path).out), images, strict=True):
        assert_equal(line["faces"], EyeDetector().detect(image))


def test_json_lines_hold_what_one_pipeline_gives_across_the_splits(
    run_cli, parse_json_lines, drive, read_recording, ros2
):
    lines, pipeline = parse_json_lines(run_cli("drive").out), Pipeline()
    for index, (line, frame) in enumerate(zip(lines, read_recording(drive)[0], strict=True)):
        result = pipeline.process(frame.frame, frame.stamp_ns, frame.camera, received_ns=frame.received_ns)
        assert (line["version"], line["recording"], line["source"]) == (1, "drive", "/cam/image_raw")
        assert (line["index"], line["stamp_ns"], line["width"]) == (index, ros2.get_stamp_ns(index), 320)
        assert_equal(line["faces"], result.faces)
        assert_equal(line["driver_state"], result.driver_state)
        assert_equal(line["warning"], result.warning)
        assert_equal(line["target"], result.target)
    assert [[face["id"] for face in line["faces"]] for line in lines] == [[1]] * 10 + [[]]
    assert lines[0]["faces"][0]["left_eye"]["position_m"][2] == pytest.approx(400 * 0.063 / 43, rel=0.2)
    assert list(lines[0]["driver_state"]) == list(DriverState._fields)


def test_a_run_records_its_parameters_and_models(tmp_path, run_cli, parse_json_lines, drive):
    (tmp_path / "p.yaml").write_text("/**:\n  ros__parameters:\n    max_faces: 3\n    sleep_s: 4\n")
    changes = ["sleep_s=5", "mirrored:=True", "driver_region=[0, 0, 0.5, 1]", "recovery_s=1e-1"]
    first, *others = parse_json_lines(
        run_cli(drive, "--params", "p.yaml", *(f"--set={change}" for change in changes)).out
    )
    config = Config(max_faces=3, sleep_s=5, mirrored=True, driver_region=(0, 0, 0.5, 1), recovery_s=0.1)
    assert Config(**first["run"]["settings"]) == config
    assert first["run"]["model_hashes"] == EyeDetector().model_hashes()
    assert not any("run" in line for line in others)


@pytest.mark.slow
def test_two_runs_give_the_same_bytes(tmp_path, run_cli, drive):
    suffixes = ("jsonl", "csv", "mcap", "avi", "mkv", "mp4")
    for name in "ab":
        assert run_cli(drive, *(f"--output={name}.{suffix}" for suffix in suffixes)).status == 0
    for suffix in suffixes:
        assert (tmp_path / f"a.{suffix}").read_bytes() == (tmp_path / f"b.{suffix}").read_bytes()


@pytest.mark.slow
def test_each_camera_is_processed_independently(tmp_path, run_cli, parse_json_lines, ros2, face):
    views = {"/left/image_raw": face, "/right/image_raw": np.roll(face, 60, axis=1)}
    ros2.write_mcap(
        tmp_path / "a.mcap", [ros2.build_image(t, views[topic], topic) for t in range(3) for topic in views]
    )
    assert run_cli("a.mcap", "-o", "both.jsonl", "-o", "both.mcap", "-o", "both.mp4").status == 0
    for topic in views:
        alone = parse_json_lines(run_cli("a.mcap", "--topic", topic).out)
        together = [line for line in parse_json_lines(tmp_path / "both.jsonl") if line["source"] == topic]
        assert [(a["index"], a["faces"]) for a in alone] == [(b["index"], b["faces"]) for b in together]
    assert {"/left/eyes", "/right/eyes"} < read_mcap_messages(tmp_path / "both.mcap").keys()
    assert len(read_video(tmp_path / "both.right.image_raw.mp4")[1]) == 3


def test_csv_has_a_row_for_each_face_and_each_empty_frame(tmp_path, run_cli, parse_json_lines, drive):
    run_cli(drive, "-o", "a.csv", "-o", "a.jsonl")
    for row, line in zip(
        read_csv_rows(tmp_path / "a.csv"), parse_json_lines(tmp_path / "a.jsonl"), strict=True
    ):
        assert None not in (*row, *row.values())
        assert (int(row["stamp_ns"]), row["driver_visibility"]) == (
            line["stamp_ns"],
            line["driver_state"]["visibility"],
        )
        for prefix, values in (("driver", line["driver_state"]), ("warning", line["warning"])):
            for key, value in values.items():
                expected = f"{value:.4f}" if isinstance(value, float) else "" if value is None else str(value)
                assert row[f"{prefix}_{key}"] == expected
        for face in line["faces"]:
            assert [float(row["left_x"]), float(row["left_y"])] == face["left_eye"]["center"]
            assert float(row["right_position_z_m"]) == pytest.approx(
                face["right_eye"]["position_m"][2], abs=1e-4
            )
            assert (row["right_state"], float(row["gaze_pitch_rad"])) == (
                face["right_eye"]["state"],
                face["gaze"]["pitch_rad"],
            )
    assert row["face_id"] == row["left_x"] == ""


@pytest.mark.parametrize(
    "name", ["=1+1.png", "@a.png", '+x,"y"\n.png', "nan é\x1b[2J.png", "\udcff.png"], ids=ascii
)
def test_file_names_are_escaped_in_every_text_format(tmp_path, run_cli, parse_json_lines, ros2, name):
    (tmp_path / name).write_bytes(cv2.imencode(".png", ros2.generate_noise(0))[1].tobytes())
    result = run_cli(name, "-o", "a.csv", "-o", "a.jsonl", "-o", "-", "--format", "txt")
    assert parse_json_lines(tmp_path / "a.jsonl")[0]["file"] == name
    (row,) = read_csv_rows(tmp_path / "a.csv")
    assert row["file"] == "'" * (name[0] in "=@+") + name.replace("\udcff", r"\udcff")
    assert "\x1b" not in result.out + result.err


def test_the_mcap_is_valid_and_describes_itself(tmp_path, run_cli, parse_json_lines, drive, ros2):
    run_cli(drive, "-o", "eyes.mcap", "-o", "a.jsonl")
    with (tmp_path / "eyes.mcap").open("rb") as file:
        records = list(StreamReader(file, validate_crcs=True).records)
        assert min(record.group_length for record in records if isinstance(record, SummaryOffset)) > 0
        file.seek(0)
        reader = make_reader(file)
        summary = reader.get_summary()
        assert reader.get_header().profile == "ros2"
        assert all(chunk.message_index_length for chunk in summary.chunk_indexes)
        assert {schema.encoding for schema in summary.schemas.values()} == {"ros2msg"}
        assert {channel.topic for channel in summary.channels.values()} == {
            *("/eyes", "/eyes/events", "/eyes/driver_state", "/eyes/warning"),
            *("/eyes/annotations", "/eyes/markers", "/eyes/target", "/tf"),
        }
        assert all("offered_qos_profiles" in channel.metadata for channel in summary.channels.values())
        (metadata,) = reader.iter_metadata()
        assert Config(**json.loads(metadata.metadata["run"])["settings"]) == Config()
    lines = parse_json_lines(tmp_path / "a.jsonl")
    for (time_ns, message), line in zip(
        read_mcap_messages(tmp_path / "eyes.mcap")["/eyes"], lines, strict=True
    ):
        header = message.header
        assert (time_ns, header.frame_id) == (line["received_ns"], "optical")
        assert (header.stamp.sec, header.stamp.nanosec) == divmod(line["stamp_ns"], 10**9)
        expected = [face["left_eye"]["center"][0] for face in line["faces"]]
        assert [face.left_eye.center.x for face in message.faces] == pytest.approx(expected, abs=1e-3)
    (recording,) = find_recordings([tmp_path / "eyes.mcap"])
    assert [item.stamp_ns for item in recording.play_recorded_eyes(Selection())] == [
        *map(ros2.get_stamp_ns, range(11))
    ]


@pytest.mark.ros
@pytest.mark.slow
def test_rclpy_deserializes_the_mcaps_messages(tmp_path, run_cli, drive):
    from rclpy.serialization import deserialize_message

    from eye_detection_ros import msg

    run_cli(drive, "-o", "eyes.mcap")
    with (tmp_path / "eyes.mcap").open("rb") as file:
        decoded = [
            deserialize_message(message.data, getattr(msg, schema.name.rpartition("/")[2]))
            for schema, _, message in make_reader(file).iter_messages()
            if schema.name.startswith("eye_detection_ros")
        ]
    assert [len(message.faces) for message in decoded if isinstance(message, msg.FaceArray)] == [1] * 10 + [0]
    assert msg.DriverState.VISIBILITY_VISIBLE in {getattr(message, "visibility", 0) for message in decoded}


def test_gaps_are_reported_where_the_node_would_report_no_images(
    tmp_path, run_cli, parse_json_lines, ros2, face
):
    bad = [ros2.build_image(index, encoding="unheard of") for index in (35, 45)]
    entries = [
        ros2.build_temperature(0),
        *ros2.build_images([25, 26], face),
        *bad,
        *ros2.build_images([51, 52], face),
        ros2.build_temperature(100),
    ]
    result = run_cli(
        ros2.write_mcap(tmp_path / "a.mcap", entries), "-o", "a.jsonl", "-o", "eyes.mcap", "-o", "a.csv"
    )
    assert "3 gaps" in result.err

    def to_relative_s(time_ns):
        return round((time_ns - ros2.START_NS - ros2.LATENCY_NS) / 1e9, 3)

    lines = parse_json_lines(tmp_path / "a.jsonl")
    spans = [
        [(to_relative_s(gap["start_ns"]), to_relative_s(gap["end_ns"])) for gap in line["gaps"]]
        for line in lines
    ]
    assert spans == [[(0, 1)], [], [], [], [(1.54, 2.04)], [(2.58, 4)]]
    assert {gap["driver_state"]["visibility"] for line in lines for gap in line["gaps"]} == {"no_images"}
    assert read_csv_rows(tmp_path / "a.csv")[4]["gap_s"] == "0.5000"
    states = read_mcap_messages(tmp_path / "eyes.mcap")["/eyes/driver_state"]
    assert [to_relative_s(time_ns) for time_ns, _ in states] == [tenth / 10 for tenth in range(41)]
    available_times_s = [
        to_relative_s(time_ns) for time_ns, state in states if state.visibility != state.VISIBILITY_NO_IMAGES
    ]
    assert available_times_s == [1.0, 1.1, 1.2, 1.3, 1.4, 1.5, 2.1, 2.2, 2.3, 2.4, 2.5]


def test_a_recorders_clock_that_jumps_by_years_gives_one_gap(tmp_path, run_cli, parse_json_lines, ros2):
    (topic, _, early), late = ros2.build_images([0, 1])
    ros2.write_mcap(tmp_path / "a.mcap", [(topic, 0, early), late])
    assert [len(line["gaps"]) for line in parse_json_lines(run_cli("a.mcap").out)] == [0, 1]


def test_an_alarm_that_is_ongoing_at_the_end_is_completed(
    tmp_path, run_cli, parse_json_lines, ros2, face, monkeypatch
):
    (awake,) = EyeDetector().detect(face)
    closed = {"state": EyeState.CLOSED, "openness": 0.0}
    asleep = replace(
        awake, right_eye=replace(awake.right_eye, **closed), left_eye=replace(awake.left_eye, **closed)
    )
    faces = iter([awake] * 25 + [asleep] * 38)
    monkeypatch.setattr(EyeDetector, "track", lambda *_, **__: [next(faces)])
    entries = [ros2.build_image(index, face ^ np.uint8(index % 2)) for index in range(63)]
    ros2.write_mcap(tmp_path / "a.mcap", entries, chunk_size=2**20)
    assert "1 microsleep event" in run_cli("a.mcap", "-o", "a.jsonl", "-o", "eyes.mcap").err
    events = [event for line in parse_json_lines(tmp_path / "a.jsonl") for event in line["events"]]
    assert [(event["kind"], event["ongoing"]) for event in events] == [
        ("microsleep", True),
        ("microsleep", False),
    ]
    assert events[-1]["duration_ns"] == pytest.approx(1.5e9, abs=ros2.PERIOD_NS)
    assert [event.ongoing for _, event in read_mcap_messages(tmp_path / "eyes.mcap")["/eyes/events"]] == [
        True,
        False,
    ]


@pytest.mark.parametrize("suffix", ["mp4", "mkv", "avi"])
def test_the_video_has_every_frame_at_the_cameras_rate_even_if_its_size_changes(
    tmp_path, run_cli, ros2, face, suffix
):
    entries = ros2.build_images(range(3), face[:239, :319].copy()) + ros2.build_images(range(3, 12))
    assert run_cli(ros2.write_mcap(tmp_path / "a.mcap", entries), "-o", f"a.{suffix}").status == 0
    rate_hz, images = read_video(tmp_path / f"a.{suffix}")
    assert (rate_hz, len(images), images[0].shape) == (pytest.approx(25), 12, (240, 320, 3))
    assert np.ptp(images[0], axis=2).max() > 60, "only the drawing has any color"


def test_image_outputs_are_annotated(tmp_path, run_cli, portrait):
    for name in ("a.png", "b.png"):
        cv2.imwrite(str(tmp_path / name), portrait)
    assert (
        run_cli("a.png", "-o", "one.png").status == run_cli("a.png", "b.png", "-o", "out/all.jpg").status == 0
    )
    assert 0 < (cv2.imread(str(tmp_path / "one.png")) != portrait).mean() < 0.1
    assert sorted(path.name for path in (tmp_path / "out").iterdir()) == ["all.a.png.jpg", "all.b.png.jpg"]


def test_bad_frames_keep_their_line_and_are_counted(tmp_path, run_cli, parse_json_lines, ros2):
    topic, time_ns, image = ros2.build_image(2)
    short = (topic, time_ns, "sensor_msgs/msg/Image", ros2.serialize(image)[:-50])
    entries = [ros2.build_image(0), ros2.build_image(1, encoding="mono9"), short, ros2.build_image(3)]
    result = run_cli(ros2.write_mcap(tmp_path / "a.mcap", entries))
    assert result.status == 0
    assert ["error" in line for line in parse_json_lines(result.out)] == [False, True, True, False]
    assert "2 bad frames in /cam/image_raw, from frame 1" in result.err
    assert "mono9" in result.err


def test_a_terminal_gets_plain_text(tmp_path, run_cli, face, monkeypatch):
    cv2.imwrite(str(tmp_path / "photo.png"), face)
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    assert run_cli("photo.png").out.startswith("photo.png: face 1: right eye")


def test_progress_is_shown_unless_quiet(run_cli, drive, monkeypatch):
    monkeypatch.setattr(progress, "_LOG_INTERVAL_S", 1e-9)
    assert "1/11" in run_cli(drive).err
    assert run_cli(drive, "--quiet").err == ""


def test_recorded_eyes_from_a_truncated_bag_have_a_warning(tmp_path, run_cli, drive):
    run_cli(drive, "-o", "eyes.mcap")
    os.truncate("eyes.mcap", (tmp_path / "eyes.mcap").stat().st_size - 100)
    playback = find_recordings(["eyes.mcap"])[0].play_recorded_eyes(Selection())
    assert len(list(playback)) == 11
    assert "truncated" in playback.warnings[0]


def test_the_mcap_has_annotations_transforms_and_markers_at_the_faces(
    tmp_path, run_cli, parse_json_lines, drive
):
    run_cli(drive, "-o", "eyes.mcap", "-o", "a.jsonl")
    line = parse_json_lines(tmp_path / "a.jsonl")[0]
    eyes = [line["faces"][0][side] for side in ("right_eye", "left_eye")]
    messages = {topic: entries[0][1] for topic, entries in read_mcap_messages(tmp_path / "eyes.mcap").items()}

    circles = messages["/eyes/annotations"].circles
    assert (circles[0].timestamp.sec, circles[0].timestamp.nanosec) == divmod(line["stamp_ns"], 10**9)
    centers = [(circle.position.x - 0.5, circle.position.y - 0.5) for circle in circles]
    assert max(min(math.dist(eye["center"], center) for center in centers) for eye in eyes) < 1e-3

    depth_m = pytest.approx(eyes[0]["position_m"][2], abs=0.05)
    transform = messages["/tf"].transforms[0]
    assert (transform.header.frame_id, transform.child_frame_id) == ("optical", "face_f_1")
    assert transform.transform.translation.z == depth_m
    assert messages["/eyes/markers"].markers[1].points[0].z == depth_m
    assert messages["/eyes/target"].point.z == depth_m


def test_without_driver_monitoring_the_mcap_has_no_driver_topics(tmp_path, run_cli, drive):
    run_cli(drive, "-o", "eyes.mcap", "--set", "driver_monitoring=false", "--set", "publish_tf=false")
    topics = read_mcap_messages(tmp_path / "eyes.mcap").keys()
    assert "/eyes" in topics
    assert topics.isdisjoint({"/eyes/driver_state", "/eyes/warning", "/tf"})


def test_stamps_that_do_not_advance_are_replaced_by_receive_times(tmp_path, run_cli, ros2):
    entries = [
        (*ros2.build_image(index)[:2], ros2.build_image(0, ros2.generate_noise(index))[2])
        for index in range(30)
    ]
    assert "receive time" in run_cli(ros2.write_mcap(tmp_path / "a.mcap", entries)).err
    assert (
        "receive time" not in run_cli(ros2.write_mcap(tmp_path / "b.mcap", ros2.build_images(range(30)))).err
    )
