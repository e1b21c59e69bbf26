"""Live cameras, through OpenCV."""

import signal
import time
from collections.abc import Generator
from dataclasses import dataclass

import cv2

from eye_detection_ros.config import Config
from eye_detection_ros.errors import InputError
from eye_detection_ros.imaging.frame import Frame
from eye_detection_ros.recordings.recording import Playback, RecordedFrame, Recording, Selection
from eye_detection_ros.recordings.video import check_frame_size


@dataclass(frozen=True)
class Webcam(Recording):
    """A camera that is read until a signal or the end of the selection. Stamps are system time."""

    device_index: int = 0

    def play(self, config: Config, selection: Selection, *, color: bool = False) -> Playback[RecordedFrame]:
        capture = cv2.VideoCapture(self.device_index)
        if not capture.isOpened():
            raise InputError(f"cannot open {self.name}: it is missing, in use, or access is denied")
        width, height = capture.get(cv2.CAP_PROP_FRAME_WIDTH), capture.get(cv2.CAP_PROP_FRAME_HEIGHT)
        check_frame_size(self.name, int(width), int(height), config)
        rate_hz = capture.get(cv2.CAP_PROP_FPS)
        return Playback(self._read_frames(capture, selection), (self.name,), rate_hz=max(rate_hz, 0) or None)

    def _read_frames(
        self, capture: cv2.VideoCapture, selection: Selection
    ) -> Generator[RecordedFrame, None, list[str]]:
        # A signal is the normal end of a live recording, so it must not discard the results.
        received_signals: list[int] = []
        previous_handlers = {
            number: signal.signal(number, lambda number, _: received_signals.append(number))
            for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
            if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN
        }
        start_ns, monotonic_start_ns = time.time_ns(), time.monotonic_ns()
        index = 0
        try:
            while not received_signals:
                has_frame, pixels = capture.read()
                elapsed_ns = time.monotonic_ns() - monotonic_start_ns
                if not has_frame:
                    return [f"the camera stopped delivering frames after {elapsed_ns / 1e9:.1f} s"]
                if elapsed_ns >= selection.end_ns:
                    break
                if elapsed_ns >= selection.start_ns:
                    stamp_ns = start_ns + elapsed_ns
                    yield RecordedFrame(self.name, index, stamp_ns, stamp_ns, Frame.from_array(pixels))
                    index += 1
        finally:
            capture.release()
            for number, handler in previous_handlers.items():
                signal.signal(number, handler)
        return []
