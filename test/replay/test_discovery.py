"""Images, webcams and the search of directories."""

import os
import signal
from pathlib import Path

import cv2
import numpy as np
import pytest
from PIL import Image

from eye_detection_ros.errors import InputError
from eye_detection_ros.recordings import find_recordings, search_inputs
from eye_detection_ros.replay.batch import assign_output_stems


def generate_gray_images(count):
    return [np.full((48, 64), 2 * level, np.uint8) for level in range(count)]


def create_files(directory, *names):
    for name in names:
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).touch()


def test_a_phone_photo_is_rotated_by_its_exif_orientation(tmp_path, read_recording, face):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(np.rot90(face)).save(tmp_path / "PHOTO.JPG", exif=exif, quality=95)
    (frame,), _ = read_recording(tmp_path / "PHOTO.JPG")
    assert cv2.absdiff(frame.frame.gray(), face).mean() < 3


def test_images_come_in_numeric_order_and_a_rate_gives_them_stamps(tmp_path, read_recording):
    for number in (10, 2, 1):
        cv2.imwrite(str(tmp_path / f"frame_{number}.png"), generate_gray_images(1)[0])
    assert [frame.file_name for frame in read_recording(tmp_path)[0]] == [
        "frame_1.png",
        "frame_2.png",
        "frame_10.png",
    ]
    assert [frame.stamp_ns for frame in read_recording(tmp_path)[0]] == [0, 0, 0]
    assert [frame.stamp_ns for frame in read_recording(tmp_path, fps=2, start_ns=1)[0]] == [
        500_000_000,
        1_000_000_000,
    ]


def test_a_directory_is_searched_for_every_kind(tmp_path):
    create_files(tmp_path, "a.mcap", "b.MP4", "c.bag", "notes.txt", ".hidden.mcap", "results/a.mcap")
    create_files(tmp_path, "day/bag/metadata.yaml", "day/bag/x.db3", "day/bag/eyes.mp4")
    create_files(tmp_path, "crash/crash_0.mcap", "crash/crash_1.mcap")
    create_files(tmp_path, "photos/1.jpg", "photos/2.png", "takes/take_1.mcap", "takes/take_2.mcap")
    (tmp_path / "day" / "loop").symlink_to(tmp_path)
    found = find_recordings([tmp_path, tmp_path / "a.mcap"], ignore=tmp_path / "results")
    assert [(type(item).__name__, str(item.stem), len(item.files)) for item in found] == [
        ("Bag", "a", 1),
        ("Video", "b", 1),
        ("Bag", "c", 1),
        ("Bag", "crash", 2),
        ("Bag", "day/bag", 2),
        ("Images", "photos", 2),
        ("Bag", "takes/take_1", 1),
        ("Bag", "takes/take_2", 1),
    ]


def test_recordings_of_one_name_get_different_results(tmp_path):
    names = ["monday/drive.mcap", "tuesday/drive.mcap", "clip.mp4", "Clip.avi", "alone.bag"]
    create_files(tmp_path, *names)
    stems = assign_output_stems(find_recordings(tmp_path / name for name in names))
    assert stems == [*map(Path, names[:-1]), Path("alone")]


@pytest.mark.parametrize(
    ("name", "message"),
    [("gone.mcap", "does not exist"), ("empty", "holds no bags"), ("a.mp4", "not a video")],
)
def test_an_invalid_input_is_rejected(tmp_path, read_recording, name, message):
    create_files(tmp_path, "empty/notes.txt", "a.mp4")
    with pytest.raises(InputError, match=message):
        read_recording(tmp_path / name)


def test_a_webcam_ends_at_ctrl_c_and_keeps_its_results(
    tmp_path, run_cli, parse_json_lines, write_video, monkeypatch
):
    path, real_capture, opened = (
        write_video(tmp_path / "clip.avi", generate_gray_images(9)),
        cv2.VideoCapture,
        [],
    )

    class Camera:
        """Plays the clip, and raises SIGINT during its fifth frame."""

        def __init__(self, device):
            opened.append(device)
            self._capture = real_capture(str(path))

        def read(self):
            if self._capture.get(cv2.CAP_PROP_POS_FRAMES) == 4:
                os.kill(os.getpid(), signal.SIGINT)
            return self._capture.read()

        def __getattr__(self, name):
            return getattr(self._capture, name)

    monkeypatch.setattr(cv2, "VideoCapture", Camera)
    handler = signal.getsignal(signal.SIGINT)
    assert run_cli("webcam:2", "-o", "live.jsonl").status == 0
    stamps = [line["stamp_ns"] for line in parse_json_lines(tmp_path / "live.jsonl")]
    assert (opened, len(stamps), stamps) == ([2], 5, sorted(set(stamps)))
    assert signal.getsignal(signal.SIGINT) is handler


def test_every_file_in_a_directory_is_read_or_named_in_a_warning(tmp_path, run_cli):
    create_files(tmp_path, "day/a.avif", "day/b.jfif", "day/c.hevc", "day/labels.csv", "day/d.heic", "day/e")
    create_files(tmp_path, "day/bag/metadata.yaml", "day/bag/x.db3", "day/bag/cabin.mp4")
    create_files(tmp_path, *(f"day/{index}.dng" for index in range(8)))
    (tmp_path / "day" / "broken.mcap").symlink_to("missing")
    recordings, warnings = search_inputs([tmp_path / "day"])
    names = {path.name for recording in recordings for path in recording.files}
    assert names == {"a.avif", "b.jfif", "c.hevc", "x.db3", "metadata.yaml"}
    assert len(warnings) == 5
    error_text = run_cli("day", "--quiet").err
    for expected in ("day/d.heic", "day/e:", "day/4.dng and 3 more", "day/bag/cabin.mp4", "day/broken.mcap"):
        assert expected in error_text


@pytest.mark.parametrize(
    "bags",
    [
        [["a_0.mcap", "a_1.mcap", "a_10.mcap"], ["b_0.db3", "b_1.db3"]],
        [
            ["0_bag_2026_05_01-10_00_00.mcap", "1_bag_2026_05_01-10_01_00.mcap"],
            ["0_bag_2026_05_02-08_00_00.mcap", "1_bag_2026_05_02-08_01_00.mcap"],
        ],
    ],
    ids=["numbered", "timestamped"],
)
def test_the_splits_of_several_bags_in_one_directory_are_grouped(tmp_path, bags):
    create_files(tmp_path, *(name for names in bags for name in names))
    recordings = find_recordings([tmp_path])
    assert [[path.name for path in recording.files] for recording in recordings] == bags
    assert len({recording.name for recording in recordings}) == 2
