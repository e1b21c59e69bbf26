import json
import math
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
import pytest
from rosbags import rosbag2

from eye_detection_ros import Box, Eye, EyeState, Face, Gaze, HeadPose, Lids, Point
from eye_detection_ros.cli.main import main
from eye_detection_ros.messages import MessageFactory
from eye_detection_ros.pipeline import FrameResult
from eye_detection_ros.recordings.bags.message_types import load_package_types

EPOCH_STAMP_NS = 1_700_000_000_123_456_789
TRANSPORT_DELAY_NS = 5_000_000


@pytest.fixture
def build_face():
    """Return a function that builds a `Face` with its pupils at two points."""

    def build_result(right=(100, 100), left=(200, 100), states=("open", "open"), face_id=1, gaze_deg=(0, 0)):
        iod_px = math.dist(right, left)

        def build_eye(position, state):
            center = Point(*map(float, position))
            openness = {"open": 0.8, "closed": 0.0, "hidden": math.nan}[state]
            region = Box.from_center(center, 0.6 * iod_px, 0.3 * iod_px)
            return Eye(center, region, EyeState(state), openness, 0.9, Lids(*[center] * 4))

        box_center = ((right[0] + left[0]) / 2, (right[1] + left[1]) / 2 + 0.3 * iod_px)
        box = Box.from_center(box_center, 2.5 * iod_px, 2.5 * iod_px)
        eyes = build_eye(right, states[0]), build_eye(left, states[1])
        gaze = Gaze(*map(math.radians, gaze_deg))
        return Face(face_id, box, 0.9, *eyes, HeadPose(gaze.yaw_rad, 0.0, 0.0), gaze)

    return build_result


class BagWriter:
    """Writes bags at `rate_hz`. Tests may replace `get_stamp_ns`; receive times stay regular."""

    def __init__(self):
        self.rate_hz = 25
        self._store = load_package_types()
        self._factory = MessageFactory(self._store.types.__getitem__)

    def get_capture_time_ns(self, index):
        return EPOCH_STAMP_NS + index * 10**9 // self.rate_hz

    def get_stamp_ns(self, index):
        return self.get_capture_time_ns(index)

    def write(self, path, topics):
        """Write each topic's per-frame entries: a list of faces, a gray image, a speed in m/s, or None."""
        with rosbag2.Writer(Path(path), version=8, storage_plugin=rosbag2.StoragePlugin.MCAP) as writer:
            connections = {}
            for index, entries in enumerate(zip(*topics.values(), strict=True)):
                for topic, entry in zip(topics, entries, strict=True):
                    if entry is None:
                        continue
                    message = self._build_message(entry, self.get_stamp_ns(index))
                    message_type = message.__msgtype__
                    if topic not in connections:
                        connections[topic] = writer.add_connection(topic, message_type, typestore=self._store)
                    received_ns = self.get_capture_time_ns(index) + TRANSPORT_DELAY_NS
                    writer.write(
                        connections[topic], received_ns, self._store.serialize_cdr(message, message_type)
                    )
        return path

    def _build_message(self, entry, stamp_ns):
        types, header = self._store.types, self._factory.build_header(stamp_ns, "optical")
        if isinstance(entry, list):
            return self._factory.build_face_array(FrameResult(stamp_ns, 640, 480, entry, (), None), header)
        if isinstance(entry, np.ndarray):
            height, width = entry.shape
            return types["sensor_msgs/msg/Image"](header, height, width, "mono8", 0, width, entry.ravel())
        vector = types["geometry_msgs/msg/Vector3"]
        twist = types["geometry_msgs/msg/Twist"](vector(entry, 0, 0), vector(0, 0, 0))
        return types["geometry_msgs/msg/TwistStamped"](header, twist)


@pytest.fixture
def bags():
    return BagWriter()


@pytest.fixture
def write_drive(bags, build_face, tmp_path):
    """Return a function that writes the `eyes` messages of a drive at 10 Hz. Spans are (start_s, end_s)."""
    bags.rate_hz = 10

    def write_bag(duration_s, *, closed=(), away=(), absent=(), speed_kmh=None, name="drive"):
        def select_faces(time_s):
            def is_inside(spans):
                return any(start_s <= time_s < end_s for start_s, end_s in spans)

            if is_inside(absent):
                return []
            if is_inside(closed):
                return [build_face(states=("closed", "closed"))]
            return [build_face(gaze_deg=(0, -45) if is_inside(away) else (0, 0))]

        frames = [select_faces(index / bags.rate_hz) for index in range(duration_s * bags.rate_hz + 1)]
        speeds = [None if speed_kmh is None else speed_kmh / 3.6] * len(frames)
        bags.write(tmp_path / name, {"/speed": speeds, "/eyes": frames})
        return name, "--recorded", "--set=forward_known=true"

    return write_bag


@dataclass
class CommandResult:
    status: int
    stdout: str
    stderr: str
    document: dict | None

    @property
    def candidate(self):
        return self.document["candidates"][0]

    @property
    def metrics(self):
        return self.candidate["figures"]


@pytest.fixture
def evaluate(capsys, tmp_path, monkeypatch):
    """Return a function that runs `eye-detect evaluate` in `tmp_path`. `labels=rows` passes `--labels`."""
    monkeypatch.chdir(tmp_path)

    def run_command(*arguments, **tables):
        output_path = tmp_path / "result.json"
        output_path.unlink(missing_ok=True)
        for option, rows in tables.items():
            Path(f"{option}.csv").write_text("\n".join(",".join(map(str, row)) for row in rows))
            arguments += (f"--{option}", f"{option}.csv")
        status = main(["evaluate", *map(str, arguments), "--output", str(output_path)])
        document = json.loads(output_path.read_text()) if output_path.exists() else None
        return CommandResult(status, *capsys.readouterr(), document)

    return run_command


@pytest.fixture(scope="session")
def gray_portrait(portrait):
    """The portrait's top left part, in which `portrait_eyes` remain valid."""
    return cv2.cvtColor(portrait[:240, :400], cv2.COLOR_BGR2GRAY)
