"""Times whole `eye-detect run` processes on bags of a talking face.

The bags take 3 GB in the temporary directory. Needs Linux and two idle cores.
"""

import argparse
import itertools
import os
import resource
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from fractions import Fraction
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import av
import cv2
import numpy as np
from mcap.writer import CompressionType, Writer

from benchmarks import footage, report
from eye_detection_ros.imaging.frame import Pixels
from eye_detection_ros.recordings.bags.message_types import load_standard_types

_IMAGE = "sensor_msgs/msg/Image"
_VIDEO = "foxglove_msgs/msg/CompressedVideo"
_RAW_WIDTH = 640
_RAW_HEIGHT = 480
_VIDEO_WIDTH = 1920
_VIDEO_HEIGHT = 1080
_VIDEO_BITS_PER_S = 8_000_000
_SENSOR_NOISE_SIGMA = 2
# rosbag2's default.
_CHUNK_BYTES = 768 * 1024
_MIN_REAL_TIME_FACTOR = 30
_MIN_TWO_JOB_SPEEDUP = 1.7
_MAX_DECODE_RATIO = 1.3
_MAX_MEMORY_RATIO = 1.02

# The peak that `wait4` reports would include this process's memory, from before the child's exec.
_CHILD_TEMPLATE = """
import os, re, sys
os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[: int(sys.argv[1])])
{body}
print(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])
"""
_REPLAY_SCRIPT = """
from eye_detection_ros.cli.main import main
if main(["run", "--quiet", "--overwrite", *sys.argv[2:]]):
    sys.exit(1)
"""
# Decodes an elementary stream with the same packets, and neither reads a bag nor touches the pixels.
_DECODE_SCRIPT = """
import av
with av.open(sys.argv[2]) as container:
    container.streams.video[0].codec_context.thread_count = 1
    for frame in container.decode(video=0):
        pass
"""

_Row = tuple[str, str, str, str]


class Cost(NamedTuple):
    wall_s: float
    cpu_s: float
    peak_mb: float


def measure_script(script: str, arguments: Sequence[object], repeats: int, *, core_count: int = 1) -> Cost:
    """Run `script` in `repeats` new processes, and return the median of each cost."""
    command = [sys.executable, "-c", _CHILD_TEMPLATE.format(body=script), str(core_count)]
    costs = []
    for _ in range(repeats):
        start_s, before = time.monotonic(), resource.getrusage(resource.RUSAGE_CHILDREN)
        peak_kib = int(subprocess.check_output([*command, *map(str, arguments)]))
        wall_s, after = time.monotonic() - start_s, resource.getrusage(resource.RUSAGE_CHILDREN)
        cpu_s = after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime
        costs.append(Cost(wall_s, cpu_s, peak_kib * 1024 / 1e6))
    return Cost(*map(statistics.median, zip(*costs, strict=True)))


def write_bag(path: Path, message_type: str, payloads: Iterable[Any]) -> Path:
    """Write gray images or H.264 packets with rosbag2's defaults: no compression and no checksums."""
    store = load_standard_types("cdr")
    types: dict[str, Any] = store.types
    with path.open("wb") as file:
        writer: Any = Writer(file, _CHUNK_BYTES, CompressionType.NONE, enable_crcs=False)
        writer.start("ros2")
        definition = store.generate_msgdef(message_type, 2)[0].encode()
        channel = writer.register_channel(
            "/camera/image_raw", "cdr", writer.register_schema(message_type, "ros2msg", definition)
        )
        for index, payload in enumerate(payloads):
            stamp_ns = footage.get_stamp_ns(index)
            stamp = types["builtin_interfaces/msg/Time"](*divmod(stamp_ns, 10**9))
            if message_type == _VIDEO:
                message = types[_VIDEO](stamp, "camera", np.frombuffer(payload, np.uint8), "h264")
            else:
                header = types["std_msgs/msg/Header"](stamp, "camera")
                message = types[_IMAGE](header, *payload.shape, "mono8", 0, _RAW_WIDTH, payload.ravel())
            writer.add_message(channel, stamp_ns, store.serialize_cdr(message, message_type), stamp_ns)
        writer.finish()
        # Otherwise the kernel would write the file back during the first measurements.
        os.fsync(file.fileno())
    return path


def encode_h264(images: Iterable[Pixels]) -> list[bytes]:
    """Return 1080p packets like a camera's: with sensor noise, one key frame a second and no B-frames."""
    encoder: Any = av.CodecContext.create("libx264", "w")
    encoder.width, encoder.height, encoder.pix_fmt = _VIDEO_WIDTH, _VIDEO_HEIGHT, "yuv420p"
    encoder.time_base, encoder.framerate = Fraction(1, footage.RATE_HZ), Fraction(footage.RATE_HZ)
    encoder.bit_rate, encoder.gop_size, encoder.max_b_frames = _VIDEO_BITS_PER_S, footage.RATE_HZ, 0
    encoder.options = {"preset": "superfast"}
    generator = np.random.default_rng(0)
    packets = []
    for index, image in enumerate(images):
        width = image.shape[1] * _VIDEO_HEIGHT // image.shape[0]
        scaled = cv2.resize(image, (width, _VIDEO_HEIGHT))
        padded = cv2.copyMakeBorder(scaled, 0, 0, 0, _VIDEO_WIDTH - width, cv2.BORDER_REPLICATE)
        noise = _SENSOR_NOISE_SIGMA * generator.standard_normal((_VIDEO_HEIGHT, _VIDEO_WIDTH, 1), np.float32)
        frame = av.VideoFrame.from_ndarray(np.clip(padded + noise, 0, 255).astype(np.uint8), "bgr24")
        frame.pts = index
        packets += encoder.encode(frame)
    return [bytes(packet) for packet in (*packets, *encoder.encode(None))]


def repeat_for_duration(items: Sequence[Any], duration_s: float) -> Iterator[Any]:
    return itertools.islice(itertools.cycle(items), round(duration_s * footage.RATE_HZ))


def format_speed(cost: Cost, duration_s: float) -> str:
    frame_ms = cost.cpu_s * 1e3 / (duration_s * footage.RATE_HZ)
    return f"{duration_s / cost.wall_s:.1f} times real time; {frame_ms:.2f} ms of CPU a frame"


def measure_raw_bags(images: list[Pixels], directory: Path, duration_s: float, repeats: int) -> list[_Row]:
    gray_images = [
        cv2.resize(cv2.cvtColor(image, cv2.COLOR_BGR2GRAY), (_RAW_WIDTH, _RAW_HEIGHT)) for image in images
    ]
    short_s = duration_s / 10
    long_bag = write_bag(directory / "long.mcap", _IMAGE, repeat_for_duration(gray_images, duration_s))
    short_bag = write_bag(directory / "short.mcap", _IMAGE, repeat_for_duration(gray_images, short_s))
    second_bag = directory / "second.mcap"
    second_bag.hardlink_to(long_bag)

    def measure_output(bag: Path, suffix: str) -> Cost:
        return measure_script(_REPLAY_SCRIPT, [bag, "-o", directory / f"eyes.{suffix}"], repeats)

    long_cost, short_cost = measure_output(long_bag, "jsonl"), measure_output(short_bag, "jsonl")
    batch = [long_bag, second_bag, "--output-dir", directory / "out", "--jobs"]
    serial, parallel = (
        measure_script(_REPLAY_SCRIPT, [*batch, jobs], repeats, core_count=2) for jobs in (1, 2)
    )
    speedup = serial.wall_s / parallel.wall_s
    name = f"{_RAW_WIDTH}x{_RAW_HEIGHT} mono8"
    return [
        (
            f"{name}, {duration_s:g} s to JSON Lines",
            format_speed(long_cost, duration_s),
            f"{_MIN_REAL_TIME_FACTOR} times",
            report.format_status(duration_s / long_cost.wall_s >= _MIN_REAL_TIME_FACTOR),
        ),
        (
            f"{name}, {duration_s:g} s to CSV",
            format_speed(measure_output(long_bag, "csv"), duration_s),
            "",
            "",
        ),
        (
            f"{name}, {duration_s:g} s to MCAP",
            format_speed(measure_output(long_bag, "mcap"), duration_s),
            "",
            "",
        ),
        (f"{name}, {short_s:g} s to MP4", format_speed(measure_output(short_bag, "mp4"), short_s), "", ""),
        (
            f"{name}, two recordings, two jobs against one",
            f"{speedup:.2f} times as fast",
            f"{_MIN_TWO_JOB_SPEEDUP} times",
            report.format_status(speedup >= _MIN_TWO_JOB_SPEEDUP),
        ),
        build_memory_row(name, duration_s, long_cost, short_cost),
    ]


def measure_video_bags(images: list[Pixels], directory: Path, duration_s: float, repeats: int) -> list[_Row]:
    packets = encode_h264(images)
    stream_path = directory / "long.h264"
    stream_path.write_bytes(b"".join(repeat_for_duration(packets, duration_s)))
    decode_cost = measure_script(_DECODE_SCRIPT, [stream_path], repeats)
    costs = []
    for length_s in (duration_s, duration_s / 10):
        bag = write_bag(directory / "video.mcap", _VIDEO, repeat_for_duration(packets, length_s))
        costs.append(measure_script(_REPLAY_SCRIPT, [bag, "-o", directory / "eyes.jsonl"], repeats))
    ratio = costs[0].cpu_s / decode_cost.cpu_s
    name = f"1080p H.264 at {_VIDEO_BITS_PER_S // 10**6} Mbit/s"
    return [
        (f"{name}, {duration_s:g} s to JSON Lines", format_speed(costs[0], duration_s), "", ""),
        (
            f"{name}, CPU time against decoding alone",
            f"{ratio:.2f} times; {costs[0].cpu_s:.1f} s and {decode_cost.cpu_s:.1f} s",
            f"at most {_MAX_DECODE_RATIO} times",
            report.format_status(ratio <= _MAX_DECODE_RATIO),
        ),
        build_memory_row(name, duration_s, *costs),
    ]


def build_memory_row(name: str, duration_s: float, long_cost: Cost, short_cost: Cost) -> _Row:
    return (
        f"{name}, peak memory for {duration_s:g} s and {duration_s / 10:g} s",
        f"{long_cost.peak_mb:.1f} MB and {short_cost.peak_mb:.1f} MB",
        f"the same, within {_MAX_MEMORY_RATIO - 1:.0%}",
        report.format_status(long_cost.peak_mb <= _MAX_MEMORY_RATIO * short_cost.peak_mb),
    )


_MEASUREMENTS: dict[str, Callable[[list[Pixels], Path, float, int], list[_Row]]] = {
    "raw": measure_raw_bags,
    "h264": measure_video_bags,
}


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/benchmark replay", description=__doc__)
    parser.add_argument("data", type=Path, help="the directory that holds train/ and test/")
    parser.add_argument("--only", choices=_MEASUREMENTS, help="measure one kind of bag")
    parser.add_argument("--seconds", type=float, default=300, help="the duration of the long recordings")
    parser.add_argument("--repeats", type=int, default=3, help="the number of runs for each median")
    parser.add_argument("--page", type=Path, help="also write the table into this page: docs/performance.md")
    arguments = parser.parse_args()
    clip = arguments.data / "test" / "video" / "grid_bbaf2n.mpg"
    if not clip.is_file():
        parser.error(f"{clip} does not exist")
    images = list(footage.read_frames(clip))
    # Playing the clip forward and then backward lets it loop without a cut.
    images += images[-2:0:-1]
    rows = []
    for kind in [arguments.only] if arguments.only else _MEASUREMENTS:
        with TemporaryDirectory(prefix="replay-benchmark-") as directory:
            rows += _MEASUREMENTS[kind](images, Path(directory), arguments.seconds, arguments.repeats)
    table = report.format_table(("Replay", "Measured", "Goal", "Status"), rows)
    report.publish_blocks({"replay": f"{table}\n\n{report.describe_hardware()}"}, arguments.page)


if __name__ == "__main__":
    main()
