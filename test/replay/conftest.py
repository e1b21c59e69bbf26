"""Fixtures that write bags and videos, and run `eye-detect run`."""

import json
import sys
from dataclasses import dataclass

import av
import cv2
import numpy as np
import pytest
import yaml
from mcap.writer import CompressionType
from mcap.writer import Writer as McapWriter
from rosbags import rosbag1, rosbag2
from rosbags.typesys import Stores, get_types_from_msg, get_typestore

from eye_detection_ros import Config
from eye_detection_ros.cli.main import main
from eye_detection_ros.recordings import Selection, find_recordings

COMPRESSED_VIDEO_DEFINITION = (
    "builtin_interfaces/Time timestamp\nstring frame_id\nuint8[] data\nstring format"
)
FFMPEG_PACKET_DEFINITION = (
    "std_msgs/Header header\nint32 width\nint32 height\nstring encoding\nuint64 pts\nuint8 flags\n"
    "bool is_bigendian\nuint8[] data"
)


class BagWriter:
    """Builds `(topic, receive time, message)` entries, and writes them as a bag."""

    START_NS = 1_700_000_000_000_000_000
    PERIOD_NS = 40_000_000
    LATENCY_NS = 7_000_000

    def __init__(self, store):
        self.store = get_typestore(store)
        self.store.register(
            get_types_from_msg(COMPRESSED_VIDEO_DEFINITION, "foxglove_msgs/msg/CompressedVideo")
        )
        self.store.register(
            get_types_from_msg(FFMPEG_PACKET_DEFINITION, "ffmpeg_image_transport_msgs/msg/FFMPEGPacket")
        )
        self.is_ros1 = store == Stores.ROS1_NOETIC

    def build_header(self, stamp_ns):
        stamp = self.store.types["builtin_interfaces/msg/Time"](*divmod(stamp_ns, 10**9))
        return self.store.types["std_msgs/msg/Header"](*[0] * self.is_ros1, stamp, "optical")

    def get_stamp_ns(self, index):
        return self.START_NS + index * self.PERIOD_NS

    def build_entry(self, topic, index, message_type, *fields):
        message = self.store.types[message_type](self.build_header(self.get_stamp_ns(index)), *fields)
        return topic, self.get_stamp_ns(index) + self.LATENCY_NS, message

    def build_image(self, index, pixels=None, topic="/cam/image_raw", encoding="mono8"):
        pixels = self.generate_noise(index) if pixels is None else pixels
        height, width = pixels.shape
        return self.build_entry(
            topic, index, "sensor_msgs/msg/Image", height, width, encoding, 0, width, pixels.ravel()
        )

    def build_images(self, indexes, pixels=None, topic="/cam/image_raw"):
        return [self.build_image(index, pixels, topic) for index in indexes]

    def build_compressed_image(self, index, data, format_name="png", topic="/cam/image_raw/compressed"):
        return self.build_entry(
            topic, index, "sensor_msgs/msg/CompressedImage", format_name, np.frombuffer(data, np.uint8)
        )

    def build_camera_info(self, index, width, height, focal_px, topic="/cam/camera_info"):
        k = np.array([[focal_px, 0, width / 2], [0, focal_px, height / 2], [0, 0, 1.0]])
        p = np.hstack([k, np.zeros((3, 1))])
        roi = self.store.types["sensor_msgs/msg/RegionOfInterest"](0, 0, 0, 0, False)
        lens = ("plumb_bob", np.zeros(5), k.ravel(), np.eye(3).ravel(), p.ravel())
        return self.build_entry(topic, index, "sensor_msgs/msg/CameraInfo", height, width, *lens, 0, 0, roi)

    def build_depth(self, index, depth_mm, topic="/cam/aligned_depth_to_color/image_raw", shape=(24, 32)):
        height, width = shape
        data = np.full(shape, depth_mm, "<u2").view(np.uint8).ravel()
        return self.build_entry(
            topic, index, "sensor_msgs/msg/Image", height, width, "16UC1", 0, 2 * width, data
        )

    def build_speed(
        self, index, speed_m_s, topic="/vehicle/twist", message_type="geometry_msgs/msg/TwistStamped"
    ):
        def build(name, *fields):
            return self.store.types[f"geometry_msgs/msg/{name}"](*fields)

        twist = build("Twist", build("Vector3", speed_m_s, 0.0, 0.0), build("Vector3", 0.0, 0.0, 0.0))
        if message_type.endswith("TwistStamped"):
            return self.build_entry(topic, index, message_type, twist)
        pose = build("Pose", build("Point", 0.0, 0.0, 0.0), build("Quaternion", 0.0, 0.0, 0.0, 1.0))
        fields = (
            build("PoseWithCovariance", pose, np.zeros(36)),
            build("TwistWithCovariance", twist, np.zeros(36)),
        )
        return self.build_entry(topic, index, message_type, "base_link", *fields)

    def build_video_packet(self, index, data, codec="h264", message_type="CompressedVideo"):
        topic, data = "/cam/image_raw/ffmpeg", np.frombuffer(data, np.uint8)
        if message_type == "CompressedImage":
            return self.build_compressed_image(index, data, codec, topic)
        if message_type == "FFMPEGPacket":
            name = "ffmpeg_image_transport_msgs/msg/FFMPEGPacket"
            return self.build_entry(topic, index, name, 0, 0, codec, index, 0, False, data)
        stamp = self.build_header(self.get_stamp_ns(index)).stamp
        message = self.store.types["foxglove_msgs/msg/CompressedVideo"](stamp, "optical", data, codec)
        return topic, self.get_stamp_ns(index) + self.LATENCY_NS, message

    def build_temperature(self, index):
        return self.build_entry("/temperature", index, "sensor_msgs/msg/Temperature", 20.0, 0.0)

    @staticmethod
    def generate_noise(index):
        return np.random.default_rng(index).integers(0, 256, (24, 32), np.uint8)

    def serialize(self, message):
        serialize = self.store.serialize_ros1 if self.is_ros1 else self.store.serialize_cdr
        return bytes(serialize(message, message.__msgtype__))

    def write_mcap(self, path, entries, *, chunk_size=3000, compression=CompressionType.NONE, **options):
        """Write a bare MCAP file. An entry may have a type name and bytes instead of a message."""
        path.parent.mkdir(parents=True, exist_ok=True)
        profile, encoding = ("ros1", "ros1") if self.is_ros1 else ("ros2", "cdr")
        with path.open("wb") as file:
            writer = McapWriter(file, chunk_size, compression, **options)
            writer.start(profile)
            channels = {}
            for topic, time_ns, *payload in entries:
                message_type, data = (
                    payload if len(payload) == 2 else (payload[0].__msgtype__, self.serialize(payload[0]))
                )
                if topic not in channels:
                    name = message_type.replace("/msg/", "/") if self.is_ros1 else message_type
                    schema = writer.register_schema(name, f"{profile}msg", b"")
                    channels[topic] = writer.register_channel(topic, encoding, schema)
                writer.add_message(channels[topic], time_ns, data, time_ns)
            writer.finish()
        return path

    def write_bag(self, path, entries, storage="MCAP", compression=None):
        """Write a rosbag2 directory, or a ROS 1 bag."""
        if self.is_ros1:
            writer = rosbag1.Writer(path)
            writer.chunk_threshold = 3000
            if compression:
                writer.set_compression(writer.CompressionFormat[compression])
        else:
            writer = rosbag2.Writer(path, version=8, storage_plugin=rosbag2.StoragePlugin[storage])
            if compression:
                writer.set_compression(rosbag2.CompressionMode[compression], rosbag2.CompressionFormat.ZSTD)
        with writer:
            connections = {}
            for topic, time_ns, message in entries:
                if topic not in connections:
                    connections[topic] = writer.add_connection(
                        topic, message.__msgtype__, typestore=self.store
                    )
                writer.write(connections[topic], time_ns, self.serialize(message))
        return path

    def write_split_bag(self, path, splits, **options):
        """Write a rosbag2 directory with a file for each list of entries."""
        self.write_bag(path, [entry for entries in splits for entry in entries], **options)
        (complete,) = path.glob(f"{path.name}.*")
        complete.unlink()
        names = []
        for number, entries in enumerate(splits):
            directory = self.write_bag(path.with_name(f".{path.name}_{number}"), entries, **options)
            (part,) = directory.glob(f"{directory.name}.*")
            names.append(part.rename(path / part.name[1:]).name)
        metadata = yaml.safe_load((path / "metadata.yaml").read_text())
        metadata["rosbag2_bagfile_information"]["relative_file_paths"] = names
        (path / "metadata.yaml").write_text(yaml.safe_dump(metadata))
        return path


@pytest.fixture(scope="session")
def ros2():
    return BagWriter(Stores.ROS2_JAZZY)


@pytest.fixture(scope="session")
def ros1():
    return BagWriter(Stores.ROS1_NOETIC)


@pytest.fixture(scope="session")
def face(portrait):
    """The portrait's head, in gray."""
    return cv2.cvtColor(portrait[:240, 100:420], cv2.COLOR_BGR2GRAY)


@pytest.fixture(scope="session")
def face_eyes(portrait_eyes):
    return [(x - 100, y) for x, y in portrait_eyes]


@pytest.fixture(scope="session")
def read_recording():
    """Return a function that returns the frames and warnings of one input."""

    def read(path, fps=None, **selection):
        (recording,) = find_recordings([path], fps=fps)
        playback = recording.play(Config(), Selection(**selection))
        return list(playback), playback.warnings

    return read


@pytest.fixture(scope="session")
def parse_json_lines():
    """Return a parser for a path or a string that rejects NaN and Infinity."""

    def parse(source):
        text = source if isinstance(source, str) else source.read_text()
        return [json.loads(line, parse_constant=pytest.fail) for line in text.splitlines()]

    return parse


@dataclass
class CommandResult:
    status: int
    out: str
    err: str


@pytest.fixture
def run_cli(capsys, tmp_path, monkeypatch):
    """Return a function that runs `eye-detect run` in this process, in `tmp_path`."""
    monkeypatch.chdir(tmp_path)

    def run_command(*arguments):
        status = main(["run", *map(str, arguments)])
        return CommandResult(status, *capsys.readouterr())

    return run_command


@pytest.fixture
def command(tmp_path, monkeypatch):
    """The arguments that start `eye-detect run` as a subprocess, in `tmp_path`."""
    monkeypatch.chdir(tmp_path)
    return [sys.executable, "-m", "eye_detection_ros.cli.main", "run"]


@pytest.fixture(scope="session")
def write_video():
    """Return a function that encodes gray images to a file, with a key frame every 10 frames."""

    def write(path, images, codec="mjpeg", rate_hz=25, *, b_frames=0, rotation_deg=0, x265_options=""):
        options = {
            "libx264": {"x264-params": "scenecut=0:b-adapt=0", "crf": "12"},
            "libx265": {
                "x265-params": f"log-level=0:pools=none:open-gop=0:scenecut=0:bframes={b_frames}"
                + x265_options
            },
            "mjpeg": {"qmax": "2"},
        }
        with av.open(str(path), "w") as container:
            stream = container.add_stream(codec, rate=rate_hz, options=options.get(codec, {}))
            context = stream.codec_context
            context.height, context.width = images[0].shape
            context.pix_fmt = "yuvj420p" if codec == "mjpeg" else "yuv420p"
            context.gop_size, context.max_b_frames, context.thread_count = 10, b_frames, 1
            if rotation_deg:
                stream.set_display_rotation(rotation_deg)
            for image in images:
                frame = av.VideoFrame.from_ndarray(cv2.cvtColor(image, cv2.COLOR_GRAY2BGR), "bgr24")
                container.mux(stream.encode(frame))
            container.mux(stream.encode(None))
        return path

    return write
