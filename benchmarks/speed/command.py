"""CPU time of `eye-detect run`, from reading the input to writing JSON Lines, beside a plain script."""

import json
import math
import resource
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from itertools import product
from pathlib import Path

import av
import numpy as np
from rosbags.rosbag2 import StoragePlugin, Writer

from benchmarks import footage
from benchmarks.accuracy.trial import Samples
from benchmarks.speed import image_messages
from benchmarks.speed.comparison import BenchmarkRun, Comparison, format_coverage, get_child_environment
from benchmarks.speed.streams import FULL_HD, VGA, Stream, to_jpeg
from eye_detection_ros.imaging.frame import Pixels

InputWriter = Callable[[Path, int], Path]
"""Writes an input with the given number of frames into a directory, and returns its path."""


def measure_command_line(run: BenchmarkRun) -> Iterator[Comparison]:
    inputs: list[tuple[str, InputWriter, int]] = [
        (f"H.264 video, {Stream(VGA)}", partial(_write_video, run, Stream(VGA)), 900),
        (f"H.264 video, {Stream(FULL_HD)}", partial(_write_video, run, Stream(FULL_HD)), 240),
        (f"rgb8 bag, {Stream(VGA)}", partial(_write_bag, run, Stream(VGA)), 600),
        (f"Bag, {Stream(VGA, jpeg=True)}", partial(_write_bag, run, Stream(VGA, jpeg=True)), 900),
        ("Directory of JPEG stills, BioID", partial(_write_stills, run), 600),
    ]
    for title, write_input, full_count in inputs:
        frame_count = 1 + run.scale_count(full_count)
        # Subtracting a run of one frame leaves the cost of the others.
        start_s, _ = _measure_cost(run, write_input, 1, repeats=run.scale_count(3))
        total_s, faces = _measure_cost(run, write_input, frame_count, repeats=1)
        ours_ms, peer_ms = 1000 * (total_s - start_s) / (frame_count - 1)
        yield Comparison(f"{title}", ours_ms, peer_ms, remark=format_coverage(*faces / frame_count))
    yield Comparison("One still, from start to exit", start_s[0], start_s[1], "s")


def _measure_cost(
    run: BenchmarkRun, write_input: InputWriter, frame_count: int, *, repeats: int
) -> tuple[Pixels, Pixels]:
    """Return the median CPU seconds and the number of faces written, for this package and the peer."""
    with tempfile.TemporaryDirectory() as scratch:
        source, output = write_input(Path(scratch), frame_count), Path(scratch, "eyes.jsonl")
        overrides = [f"--set={name}={value}" for name, value in run.changed_parameters.items()]
        commands: list[list[str | Path]] = [
            [sys.executable, "-m", "eye_detection_ros.cli.main", "run", source, "-o", output, *overrides],
            [sys.executable, "-m", "benchmarks.speed.plain_script", source, output],
        ]
        cpu_s, faces = np.full((repeats, 2), math.nan), np.full(2, math.nan)
        for repeat, (index, command) in product(range(repeats), enumerate(commands[: 1 + run.with_peer])):
            cpu_s[repeat, index] = _measure_cpu_s(command)
            faces[index] = sum(len(json.loads(line)["faces"]) for line in output.read_bytes().splitlines())
            output.unlink()
        return np.median(cpu_s, axis=0), faces


def _measure_cpu_s(command: list[str | Path]) -> float:
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    process = subprocess.run(
        command, env=get_child_environment(), capture_output=True, text=True, check=False
    )
    if process.returncode:
        raise SystemExit(f"{' '.join(map(str, command))} failed:\n{process.stderr}")
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def _write_video(run: BenchmarkRun, stream: Stream, directory: Path, frame_count: int) -> Path:
    path = directory / "clip.mp4"
    with av.open(path, "w") as container:
        video = container.add_stream("libx264", footage.RATE_HZ, {"preset": "veryfast", "g": "30"})
        video.width, video.height = stream.size
        for image in stream.generate_frames(run.data_dir, frame_count):
            container.mux(video.encode(av.VideoFrame.from_ndarray(image, format="bgr24")))
        container.mux(video.encode())
    return path


def _write_bag(run: BenchmarkRun, stream: Stream, directory: Path, frame_count: int) -> Path:
    topic, type_name = "/camera/image", image_messages.get_type_name(jpeg=stream.jpeg)
    with Writer(directory / "bag", version=8, storage_plugin=StoragePlugin.MCAP) as writer:
        connection = writer.add_connection(topic, type_name, typestore=image_messages.TYPES)
        for index, image in enumerate(stream.generate_frames(run.data_dir, frame_count)):
            stamp_ns = footage.get_stamp_ns(index)
            writer.write(
                connection, stamp_ns, image_messages.serialize_image(image, stamp_ns, jpeg=stream.jpeg)
            )
    return directory / "bag"


def _write_stills(run: BenchmarkRun, directory: Path, frame_count: int) -> Path:
    (directory / "stills").mkdir()
    for index, portrait in enumerate(
        Samples(run.data_dir, held_out=False, limit=None).read_portraits(frame_count)
    ):
        (directory / "stills" / f"{index:04}.jpg").write_bytes(to_jpeg(portrait.image))
    return directory / "stills"
