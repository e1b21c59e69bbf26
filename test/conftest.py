"""Shared test setup: ROS isolated on localhost, the optional data sets, and a portrait."""

import os
from importlib.util import find_spec
from pathlib import Path

import cv2
import pytest
from hypothesis import HealthCheck, settings

ROOT = Path(__file__).resolve().parent.parent
HAS_ROS = find_spec("rclpy") is not None

# Domains up to 101 keep clear of Linux's ephemeral ports. Child processes inherit all of this.
os.environ["ROS_DOMAIN_ID"] = str(1 + os.getpid() % 101)
os.environ["ROS_AUTOMATIC_DISCOVERY_RANGE"] = "LOCALHOST"
os.environ.pop("ROS_STATIC_PEERS", None)
os.environ.pop("ROS_DISCOVERY_SERVER", None)
if os.environ.get("ROS_DISTRO") == "humble":
    os.environ["ROS_LOCALHOST_ONLY"] = "1"

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=100,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("seeded")

_NO_ROS = "needs ROS 2: run `source scripts/setup` on x86-64 Linux, or source a ROS install first"


class _NeedsRos(pytest.File):
    def collect(self):
        pytest.skip(_NO_ROS)


def pytest_pycollect_makemodule(module_path, parent):
    """Without ROS, the modules under test/node are skipped before they can import it."""
    if not HAS_ROS and module_path.resolve().is_relative_to(ROOT / "test" / "node"):
        return _NeedsRos.from_parent(parent, path=module_path)
    return None


def pytest_runtest_setup(item):
    if not HAS_ROS and item.get_closest_marker("ros"):
        pytest.skip(_NO_ROS)


@pytest.fixture(scope="session")
def data_dir():
    """The directory that holds train/ and test/. The project ships neither."""
    path = Path(os.environ.get("EYE_DETECTION_DATA") or ROOT.parent / "shared" / "data")
    if not (path / "test").is_dir():
        pytest.skip(f"no data sets in {path}: set EYE_DETECTION_DATA to their directory")
    return path


@pytest.fixture(scope="session")
def portrait():
    """NASA's public-domain portrait of Eileen Collins: 512x512, BGR and read-only."""
    from skimage.data import astronaut

    image = cv2.cvtColor(astronaut(), cv2.COLOR_RGB2BGR)
    image.setflags(write=False)
    return image


@pytest.fixture(scope="session")
def portrait_eyes():
    """The right and the left pupil in `portrait`, model-labelled and good to about a pixel."""
    return (203.0, 100.6), (246.1, 103.0)
