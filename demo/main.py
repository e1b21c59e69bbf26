"""Plays a camera to the node, prints the eyes that a subscriber receives, and saves an annotated image."""

import argparse
import signal
import sys
import time
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path

import cv2

from eye_detection_ros import EyeDetectionError, EyeDetector
from eye_detection_ros.files import check_output_path, write_atomically
from eye_detection_ros.imaging.annotate import annotate
from eye_detection_ros.imaging.frame import Frame
from footage import play_footage
from result_log import ResultLog

_DEFAULT_OUTPUT = Path("eye_detection_demo.png")


def _run_without_ros(source: str, result_log: ResultLog) -> None:
    detector = EyeDetector()
    for image in play_footage(source):
        faces = detector.track(image, time.time_ns())
        result_log.add_faces(faces)
        result_log.add_image(annotate(Frame.from_array(image), faces))


def _run_demo(source: str, output: Path, *, overwrite: bool) -> None:
    inputs = [Path(source)]
    check_output_path(output, overwrite=overwrite, inputs=inputs)
    if not cv2.haveImageWriter(str(output)):
        raise EyeDetectionError(f"{output} must end in an image suffix, such as .png or .jpg")
    result_log = ResultLog()
    with suppress(KeyboardInterrupt):
        if find_spec("rclpy"):
            from subscriber import run_with_ros

            run_with_ros(source, result_log)
        else:
            print("ROS 2 is not available, so the detector runs in this process instead of as a node.")
            _run_without_ros(source, result_log)
    if result_log.image is None:
        raise EyeDetectionError("No frame was processed.")
    with write_atomically(output, overwrite=overwrite, inputs=inputs) as partial:
        partial.write_bytes(cv2.imencode(output.suffix, result_log.image)[1].tobytes())
    print(f"Eyes found in {result_log.face_frame_count} of {result_log.frame_count} frames. Saved {output}")


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/demo", description=__doc__)
    parser.add_argument(
        "input",
        nargs="?",
        default="",
        help="an image, a video, or `webcam` or `webcam:N` until Ctrl-C (default: a moving portrait)",
    )
    parser.add_argument(
        "-o",
        "--output",
        type=Path,
        help=f"the annotated image (default: {_DEFAULT_OUTPUT}, replaced each time)",
    )
    parser.add_argument("--overwrite", action="store_true", help="let --output replace an existing file")
    arguments = parser.parse_args()
    for signal_number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(signal_number, signal.default_int_handler)
    try:
        _run_demo(
            arguments.input,
            arguments.output or _DEFAULT_OUTPUT,
            overwrite=arguments.overwrite or not arguments.output,
        )
    except EyeDetectionError as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()
