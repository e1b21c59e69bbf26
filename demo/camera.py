"""The demo's camera: publishes its footage on `image/compressed`.

JPEG frames fit Fast DDS's default buffers on any machine, and raw color frames do not.
Discovery can take longer than the footage, so the first frame repeats until standard input is closed.
"""

import array
import itertools
import select
import sys
import time

import cv2
import rclpy
from rclpy.duration import Duration
from rclpy.signals import SignalHandlerOptions
from rclpy.time import Time
from sensor_msgs.msg import CompressedImage

from eye_detection_ros import EyeDetectionError
from eye_detection_ros.imaging.frame import Pixels
from footage import play_footage

WARM_UP_FRAME_ID = "warm_up"
"""The frame id of the repeated first frame."""

_WARM_UP_PERIOD_S = 0.1


def publish_footage(source: str) -> None:
    images = play_footage(source)
    first = next(images, None)
    if first is None:
        sys.exit(f"{source} has no frames")
    rclpy.init(args=[], signal_handler_options=SignalHandlerOptions.NO)
    publisher = rclpy.create_node("demo_camera").create_publisher(CompressedImage, "image/compressed", 30)

    def publish_image(image: Pixels, frame_id: str) -> None:
        jpeg = cv2.imencode(".jpg", image)[1].tobytes()
        message = CompressedImage(format="jpeg", data=array.array("B", jpeg))
        message.header.stamp = Time(nanoseconds=time.time_ns()).to_msg()
        message.header.frame_id = frame_id
        publisher.publish(message)

    # The node would report identical frames as a frozen camera.
    warm_up_images = itertools.cycle([first, cv2.convertScaleAbs(first, beta=2)])
    while not select.select([sys.stdin], [], [], _WARM_UP_PERIOD_S)[0]:
        publish_image(next(warm_up_images), WARM_UP_FRAME_ID)
    for image in itertools.chain([first], images):
        publish_image(image, "demo_camera")
    publisher.wait_for_all_acked(Duration(seconds=10))


if __name__ == "__main__":
    try:
        publish_footage(sys.argv[1])
    except EyeDetectionError as error:
        sys.exit(str(error))
