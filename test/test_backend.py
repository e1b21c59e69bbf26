"""The two inference backends."""

import os
import subprocess
import sys

import numpy as np
import pytest

from eye_detection_ros.detection.networks.backend import (
    OnnxRuntimeBackend,
    OpenCvBackend,
    import_onnx_runtime,
)
from eye_detection_ros.detection.networks.model import get_model_path

pytestmark = pytest.mark.skipif(import_onnx_runtime() is None, reason="needs ONNX Runtime")


@pytest.mark.parametrize(
    ("role", "shape"),
    [
        ("finder", (1, 1, 72, 100)),
        ("aligner", (1, 1, 48, 48)),
        ("eye", (2, 1, 32, 40)),
        ("large_eye", (1, 1, 32, 40)),
        ("eye_pair", (1, 1, 48, 88)),
    ],
)
def test_the_backends_agree_on_consecutive_batches(role, shape):
    content = get_model_path("", role).read_bytes()
    run_expected = OpenCvBackend(content).create_runner()
    run_actual = OnnxRuntimeBackend(import_onnx_runtime(), content).create_runner()
    for batch in np.random.default_rng(0).standard_normal((3, *shape), np.float32):
        assert run_actual(batch) == pytest.approx(run_expected(batch), abs=1e-3)


def test_onnx_runtime_stores_no_telemetry(tmp_path):
    environment = {name: value for name, value in os.environ.items() if not name.startswith(("ORT_", "XDG_"))}
    program = (
        "import sys, numpy, eye_detection_ros\n"
        "eye_detection_ros.EyeDetector().detect(numpy.zeros((120, 160), 'uint8'))\n"
        "assert 'onnxruntime' in sys.modules"
    )
    subprocess.run([sys.executable, "-c", program], env={**environment, "HOME": str(tmp_path)}, check=True)
    assert list(tmp_path.iterdir()) == []
