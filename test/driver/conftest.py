"""Fixtures that drive a `Pipeline` with scripted faces."""

import sys
from pathlib import Path

import pytest

from eye_detection_ros import Config

# The benchmarks are not installed. The root goes last, behind the built package.
sys.path.append(str(Path(__file__).resolve().parents[2]))
from benchmarks.driver_simulation import SimulatedDrive


@pytest.fixture(params=[15, 30, 60], ids="{}Hz".format)
def drive(request):
    """A drive at each frame rate, with forward fixed along the optical axis."""
    return SimulatedDrive(request.param, Config(forward_known=True))


@pytest.fixture
def calibrated_drive():
    """A drive at default parameters, with noisy angles, that has calibrated itself."""
    drive = SimulatedDrive(15, noise_deg=2)
    drive.look(25)
    assert drive.state.attention == "attentive"
    return drive
