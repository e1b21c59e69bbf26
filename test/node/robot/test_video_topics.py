"""H.264 and H.265 topics. Their message packages are optional, and come from this directory's fixture."""

import array
import signal
from fractions import Fraction

import cv2
import numpy as np
import pytest
from rclpy.qos import HistoryPolicy, QoSProfile

from eye_detection_ros.msg import FaceArray

av = pytest.importorskip("av")

KEY_FRAME_INTERVAL = 30


def encode_packets(portrait, encoder_name):
    """Return one group of pictures in which the face moves right by 1 px a frame."""
    encoder = av.CodecContext.create(encoder_name, "w")
    encoder.width, encoder.height, encoder.pix_fmt = 320, 240, "yuv420p"
    encoder.time_base = Fraction(1, 30)
    encoder.options = {"tune": "zerolatency", "preset": "ultrafast", "x265-params": "log-level=none"}
    packets = []
    for index in range(KEY_FRAME_INTERVAL):
        image = cv2.warpAffine(portrait, np.array([[1.0, 0, index - 100], [0, 1, 0]]), (320, 240))
        frame = av.VideoFrame.from_ndarray(image, format="bgr24")
        frame.pts = index
        packets += encoder.encode(frame)
    return [array.array("B", bytes(packet)) for packet in packets]


def build_compressed_video(data, index):
    from foxglove_msgs.msg import CompressedVideo

    message = CompressedVideo(frame_id=str(index), data=data, format="h264")
    message.timestamp.sec, message.timestamp.nanosec = divmod((index + 1) * 33_333_333, 10**9)
    return message


def build_ffmpeg_packet(data, index):
    from ffmpeg_image_transport_msgs.msg import FFMPEGPacket

    message = FFMPEGPacket(data=data, encoding="hevc")
    message.header.frame_id = str(index)
    message.header.stamp.sec, message.header.stamp.nanosec = divmod((index + 1) * 33_333_333, 10**9)
    return message


@pytest.mark.parametrize(
    ("encoder_name", "build_message"), [("libx264", build_compressed_video), ("libx265", build_ffmpeg_packet)]
)
def test_every_packet_is_decoded_even_if_its_frame_is_skipped(
    robot_messages, start_node, probe, portrait, portrait_eyes, encoder_name, build_message
):
    node = start_node(environment=robot_messages)
    packets = encode_packets(portrait, encoder_name)
    qos = QoSProfile(history=HistoryPolicy.KEEP_ALL, depth=1)
    camera = probe.create_camera(qos=qos, message_type=type(build_message(packets[0], 0)))
    eyes = probe.subscribe(FaceArray, "eyes")

    def publish_packet(index):
        camera.publisher.publish(build_message(packets[index], index))

    probe.wait_until(
        lambda: "key frame" in node.get_diagnostics()["message"], on_tick=lambda: publish_packet(5)
    )
    assert not eyes
    probe.wait_until(lambda: eyes and eyes[-1].faces, on_tick=lambda: publish_packet(0))

    node.process.send_signal(signal.SIGSTOP)
    for index in range(1, KEY_FRAME_INTERVAL):
        publish_packet(index)
    node.process.send_signal(signal.SIGCONT)
    last_index = KEY_FRAME_INTERVAL - 1
    probe.wait_until(lambda: eyes[-1].header.frame_id == str(last_index))
    assert eyes[-1].header.stamp.nanosec == KEY_FRAME_INTERVAL * 33_333_333
    assert len({message.header.frame_id for message in eyes}) < KEY_FRAME_INTERVAL

    # The last frame depends on all the others.
    (face,) = eyes[-1].faces
    assert face.right_eye.center.x == pytest.approx(portrait_eyes[0][0] - 100 + last_index, abs=3)
    probe.wait_until(lambda: node.get_diagnostics()["frames_dropped"] > 0)
    assert node.get_diagnostics()["frames_lost"] == 0
