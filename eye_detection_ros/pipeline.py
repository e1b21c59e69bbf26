"""The one path from a frame to results, shared by the node, the command line and the Python API."""

import math
from typing import NamedTuple

from eye_detection_ros.config import Config
from eye_detection_ros.detector import EyeDetector
from eye_detection_ros.driver import DriverMonitor, DriverState, DriverWarning, EyeEvent
from eye_detection_ros.geometry import Camera, DepthImage, locate_faces
from eye_detection_ros.imaging.camera_health import CameraHealthMonitor, ImageStatus
from eye_detection_ros.imaging.frame import Frame, Pixels
from eye_detection_ros.interaction import InteractionMonitor, Target
from eye_detection_ros.results import Face, Gaze


class FrameResult(NamedTuple):
    """The results of one frame."""

    stamp_ns: int
    width: int
    height: int
    faces: list[Face]
    events: tuple[EyeEvent, ...]
    driver_state: DriverState
    warning: DriverWarning = DriverWarning()
    image_status: ImageStatus = ImageStatus.OK
    uses_receive_time: bool = False
    """Whether the receive time replaced irregular stamps in this frame's timing."""
    speed_m_s: float = math.nan
    """The vehicle's speed. NaN if it is unknown or stale."""
    target: Target | None = None
    """The person that a robot should look at."""
    depth_used: bool = False


class Pipeline:
    """Computes faces, geometry, events, driver state and warnings for one stream. It reads no clock.

    Call it from one thread at a time. Only `driver_state` and `get_warning` may be called concurrently.
    """

    def __init__(self, config: Config | None = None) -> None:
        self.config = config or Config()
        self.detector = EyeDetector(self.config)
        self._camera_health = CameraHealthMonitor()
        self._monitor = DriverMonitor(self.config)
        self._interaction = InteractionMonitor(self.config, self._monitor.event_ids)
        self._target: Target | None = None

    @property
    def forward(self) -> Gaze | None:
        """The driver's forward direction, or None until it is calibrated."""
        return self._monitor.forward

    def process(
        self,
        image: Pixels | Frame,
        stamp_ns: int,
        camera: Camera | None = None,
        *,
        received_ns: int | None = None,
        depth: DepthImage | Pixels | None = None,
    ) -> FrameResult:
        """Process the stream's next frame.

        Args:
            image: An 8-bit gray, BGR or BGRA array, or a decoded frame.
            stamp_ns: The image's stamp. Any value is accepted.
            camera: The calibration, for rays and 3D positions.
            received_ns: The arrival time on any one clock. It replaces irregular stamps in the timing.
            depth: The aligned depth image, in millimeters as uint16 or in meters as float32.

        Raises:
            ImageError: If `image` or `depth` has an unsupported type or shape, or cannot be decoded.
        """
        config, monitor, health = self.config, self._monitor, self._camera_health
        frame = Frame.from_image(image)
        width, height = frame.width, frame.height
        monitor.advance_time(stamp_ns, received_ns)
        time_ns = monitor.clock.monotonic_ns
        health.inspect_frame(frame, time_ns)
        faces = [] if health.is_dark else self.detector.track(frame, time_ns)
        if camera and camera.check_calibration(width, height, rectified=config.image_rectified):
            camera = None
        faces, depth_used = locate_faces(faces, camera, depth, config)
        image_status = health.update_status(faces[0].box.center if faces else None, config.frozen_after_s)
        is_new_image = not (health.is_dark or health.is_repeat)
        events, state = monitor.process_faces(
            faces, stamp_ns, (width, height), image_status, is_new_image=is_new_image
        )
        # An unlit frame between lit ones says nothing about who is present.
        if not health.is_dark or image_status is not ImageStatus.OK:
            contacts, self._target = self._interaction.update(
                faces, time_ns, stamp_ns, driver_face_id=state.face_id, depth_used=depth_used
            )
            events += contacts
        return FrameResult(
            stamp_ns=stamp_ns,
            width=width,
            height=height,
            faces=faces,
            events=events,
            driver_state=state,
            warning=monitor.warning,
            image_status=image_status,
            uses_receive_time=monitor.clock.uses_receive_time,
            speed_m_s=monitor.speed.speed_m_s,
            target=self._target,
            depth_used=depth_used,
        )

    def set_vehicle_speed(self, speed_m_s: float, stamp_ns: int) -> None:
        """Record the vehicle's speed, measured at `stamp_ns` on the images' clock. Its sign is ignored."""
        self._monitor.set_vehicle_speed(speed_m_s, stamp_ns)

    def report_dropped_frames(self, count: int) -> None:
        """Record that `count` frames were lost in transport before the next one."""
        self._monitor.report_dropped_frames(count)

    def driver_state(self, now_ns: int, silence_ns: int) -> DriverState:
        """Return the driver state to report at `now_ns`, `silence_ns` after the last frame."""
        return self._monitor.get_report(now_ns, silence_ns)[0]

    def get_warning(self, now_ns: int, silence_ns: int) -> DriverWarning:
        """Return the warning to report at `now_ns`, `silence_ns` after the last frame."""
        return self._monitor.get_report(now_ns, silence_ns)[1]

    def reconfigure(self, config: Config) -> None:
        """Apply new parameters, keeping tracks and history. On an error nothing changes."""
        self.detector.reconfigure(config)
        self._monitor.reconfigure(config)
        self._interaction.reconfigure(config)
        self.config = config

    def reset_driver(self) -> None:
        """Discard the driver and all history. A fixed forward direction stays, and a learned one does not."""
        self._monitor.reset_driver()

    def set_forward(self, silence_ns: int = 0) -> Gaze:
        """Fix the forward direction at the driver's gaze over the last second, and return it.

        Raises:
            EyeDetectionError: If the driver's eyes are not visible and open, or the gaze is not steady.
        """
        return self._monitor.set_forward(silence_ns)

    def finish(self) -> tuple[EyeEvent, ...]:
        """End every event in progress, at the end of a recording, and return the reports."""
        return self._monitor.finish() + self._interaction.finish()
