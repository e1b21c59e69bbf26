"""Times the Face Landmarker followed by Intel's networks, in a process of its own.

The current MediaPipe cannot share an environment with Face Mesh. Requests and replies are pickled on standard
input and output.
"""

import os
import pickle
import subprocess
import sys
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from itertools import count
from pathlib import Path

import cv2
import numpy as np

from benchmarks import footage
from benchmarks.accuracy.landmarker import LandmarkerPeer
from benchmarks.speed.comparison import ROOT
from benchmarks.speed.streams import to_jpeg
from benchmarks.speed.timing import BlockTimer, make_block_timer
from eye_detection_ros.imaging.frame import Pixels, identity


@contextmanager
def start_chain(command: Sequence[str], mode: str, max_faces: int) -> Iterator[BlockTimer]:
    """Start a worker for one stream, and yield its timer. `mode` is `raw`, `jpeg` or `still`."""
    with subprocess.Popen(
        [*command, mode, str(max_faces)],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        env={**os.environ, "PYTHONPATH": str(ROOT), "LD_LIBRARY_PATH": ""},
    ) as worker:

        def time_block(images: Sequence[Pixels]) -> tuple[float, int]:
            assert worker.stdin and worker.stdout  # noqa: PT018
            try:
                pickle.dump([(image.shape, image.tobytes()) for image in images], worker.stdin)
                worker.stdin.flush()
                result: tuple[float, int] = pickle.load(worker.stdout)
            except (EOFError, BrokenPipeError) as error:
                raise SystemExit(f"The worker failed. To see why, run: {worker.args!r}") from error
            return result

        yield time_block


def main() -> None:
    model_dir, mode, max_faces = sys.argv[1:]
    cv2.setNumThreads(1)
    stamps = map(footage.get_stamp_ns, count())
    with closing(LandmarkerPeer(Path(model_dir), max_faces=int(max_faces))) as peer, suppress(EOFError):
        timer = {
            "still": make_block_timer(identity, peer.detect),
            "raw": make_block_timer(identity, lambda image: peer.track(image, next(stamps))),
            "jpeg": make_block_timer(
                lambda image: np.frombuffer(to_jpeg(image), np.uint8),
                lambda data: peer.track(np.asarray(cv2.imdecode(data, cv2.IMREAD_COLOR)), next(stamps)),
            ),
        }[mode]
        while True:
            images = [
                np.frombuffer(data, np.uint8).reshape(shape) for shape, data in pickle.load(sys.stdin.buffer)
            ]
            pickle.dump(timer(images), sys.stdout.buffer)
            sys.stdout.buffer.flush()


if __name__ == "__main__":
    main()
