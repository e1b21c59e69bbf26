"""Reference nodes in plain rclpy: `mediapipe`, and `baseline`, which only subscribes.

The arguments are the kind, `raw` or `compressed`, and the number of faces in view. The allocator and the
thread pools are configured as in this package's node.
"""

import sys
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from eye_detection_ros.node.process import configure_allocator, use_one_blas_thread


def main() -> None:
    configure_allocator()
    use_one_blas_thread()
    import rclpy
    from rclpy.executors import ExternalShutdownException
    from sensor_msgs.msg import CompressedImage, Image

    kind, transport, face_count = sys.argv[1:4]
    rclpy.init()
    node = rclpy.create_node(kind)
    on_image = (
        _create_mediapipe_callback(node, int(face_count)) if kind == "mediapipe" else lambda _message: None
    )
    if transport == "raw":
        node.create_subscription(Image, "image", on_image, 1)
    else:
        node.create_subscription(CompressedImage, "image/compressed", on_image, 1)
    with suppress(ExternalShutdownException, KeyboardInterrupt):
        rclpy.spin(node)
    node.destroy_node()


def _create_mediapipe_callback(node: Any, max_faces: int) -> Callable[[Any], None]:
    """Return a callback that publishes only the iris centers, the minimum for such a node."""
    import cv2

    from benchmarks.peer import MediaPipePeer, get_iris_centers, message_to_rgb
    from eye_detection_ros.msg import Face, FaceArray

    cv2.setNumThreads(1)
    peer, publisher = MediaPipePeer(max_faces=max_faces), node.create_publisher(FaceArray, "eyes", 10)

    def on_image(message: Any) -> None:
        image, result = message_to_rgb(message), FaceArray(header=message.header)
        for mesh in peer.compute_meshes(image):
            face = Face()
            right, left = face.right_eye.center, face.left_eye.center
            (right.x, right.y), (left.x, left.y) = get_iris_centers(mesh, image)
            result.faces.append(face)
        publisher.publish(result)

    return on_image


if __name__ == "__main__":
    main()
