"""Provides the optional message packages. A missing one is built as a stub with the same types."""

import contextlib
import ctypes
import fcntl
import os
import subprocess
import sys
import zlib
from importlib.util import find_spec
from pathlib import Path

import pytest

HEADER = "std_msgs/Header header"
DEFINITIONS = {
    "foxglove_msgs": {
        "CompressedVideo": "builtin_interfaces/Time timestamp, string frame_id, uint8[] data, string format"
    },
    "ffmpeg_image_transport_msgs": {
        "FFMPEGPacket": (
            f"{HEADER}, int32 width, int32 height, string encoding, uint64 pts, uint8 flags, "
            "bool is_bigendian, uint8[] data"
        )
    },
    "tf2_msgs": {"TFMessage": "geometry_msgs/TransformStamped[] transforms"},
    "vision_msgs": {
        "Point2D": "float64 x, float64 y",
        "Pose2D": "Point2D position, float64 theta",
        "BoundingBox2D": "Pose2D center, float64 size_x, float64 size_y",
        "ObjectHypothesis": "string class_id, float64 score",
        "ObjectHypothesisWithPose": "ObjectHypothesis hypothesis, geometry_msgs/PoseWithCovariance pose",
        "Detection2D": f"{HEADER}, ObjectHypothesisWithPose[] results, BoundingBox2D bbox, string id",
        "Detection2DArray": f"{HEADER}, Detection2D[] detections",
    },
    "hri_msgs": {
        "IdsList": f"{HEADER}, string[] ids",
        "NormalizedPointOfInterest2D": "float32 x, float32 y, float32 c",
        "NormalizedRegionOfInterest2D": (
            f"{HEADER}, float32 xmin, float32 ymin, float32 xmax, float32 ymax, float32 c"
        ),
        "FacialLandmarks": (
            f"{HEADER}, NormalizedPointOfInterest2D[70] landmarks, uint32 height, uint32 width"
        ),
    },
}
PACKAGE_XML = """<package format="3">
  <name>{name}</name><version>0.0.0</version><description>Test stub</description>
  <maintainer email="tests@eye-detection-ros.invalid">tests</maintainer><license>Apache-2.0</license>
  <member_of_group>rosidl_interface_packages</member_of_group>
  <export><build_type>ament_cmake</build_type></export>
</package>"""
CMAKE_LISTS = """cmake_minimum_required(VERSION 3.20)
project({name})
foreach(package ament_cmake geometry_msgs rosidl_default_generators std_msgs)
  find_package(${{package}} REQUIRED)
endforeach()
# Only Python uses the messages, and the C++ type support would take most of the build time.
list(FILTER AMENT_EXTENSIONS_rosidl_generate_idl_interfaces EXCLUDE REGEX "_cpp:")
rosidl_generate_interfaces({name} {files} DEPENDENCIES geometry_msgs std_msgs)
ament_package()
"""


def build_stub_packages(names, directory):
    for name in names:
        (directory / name / "msg").mkdir(parents=True, exist_ok=True)
        for message, fields in DEFINITIONS[name].items():
            (directory / name / "msg" / f"{message}.msg").write_text(fields.replace(", ", "\n"))
        files = " ".join(f"msg/{message}.msg" for message in DEFINITIONS[name])
        (directory / name / "package.xml").write_text(PACKAGE_XML.format(name=name))
        (directory / name / "CMakeLists.txt").write_text(CMAKE_LISTS.format(name=name, files=files))
    command = ["colcon", "build", "--merge-install", "--cmake-args", f"-DPython3_EXECUTABLE={sys.executable}"]
    result = subprocess.run(command, cwd=directory, capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stdout + result.stderr


def load_libraries(directory):
    """Preload the libraries in `directory`: a running process cannot extend its library search path."""
    libraries = sorted(directory.glob("*.so"))
    for library in libraries * 3:
        # A library whose dependency is not loaded yet succeeds in a later pass.
        with contextlib.suppress(OSError):
            ctypes.CDLL(str(library))


@pytest.fixture(scope="session")
def robot_messages(pytestconfig):
    """Make the optional packages importable, and return the environment that a node needs for them."""
    missing = [name for name in DEFINITIONS if not find_spec(name)]
    if not missing:
        yield {}
        return
    # The build takes half a minute, so pytest's cache keeps it for the same definitions and ROS install.
    inputs = (Path(__file__).read_text(), missing, sys.version, find_spec("rclpy").origin)
    directory = pytestconfig.cache.mkdir(f"message_stubs_{zlib.crc32(repr(inputs).encode()):08x}")
    prefix, completion_marker = directory / "install", directory / "complete"
    with (directory / "lock").open("w") as lock:
        # Several pytest-xdist workers can get here at once.
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not completion_marker.exists():
            build_stub_packages(missing, directory)
            completion_marker.touch()
    modules = next(prefix.glob("**/*-packages"))
    load_libraries(prefix / "lib")
    added = {"PYTHONPATH": modules, "LD_LIBRARY_PATH": prefix / "lib", "AMENT_PREFIX_PATH": prefix}
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(modules)
        yield {name: f"{path}:{os.environ.get(name, '')}".rstrip(":") for name, path in added.items()}


@pytest.fixture
def create_calibrated_camera(probe):
    """Return a factory of cameras that publish a pinhole `camera_info` before each image."""
    from sensor_msgs.msg import CameraInfo

    def create(width, height, focal_length_px):
        camera = probe.create_camera()
        publisher = probe.node.create_publisher(CameraInfo, "camera_info", 10)
        k = [focal_length_px, 0.0, (width - 1) / 2, 0.0, focal_length_px, (height - 1) / 2, 0.0, 0.0, 1.0]
        publish_image = camera.publish

        def publish(*arguments):
            publisher.publish(CameraInfo(width=width, height=height, k=k))
            return publish_image(*arguments)

        camera.publish = publish
        return camera

    return create
