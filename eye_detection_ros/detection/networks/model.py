"""Verification of network files, and normalization of their inputs."""

import hashlib
import math
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from eye_detection_ros.detection.networks.backend import Runner, create_backend
from eye_detection_ros.detection.networks.crop_geometry import CONTRAST_FLOOR, FORMAT_VERSION, LOG_OFFSET
from eye_detection_ros.errors import ModelError
from eye_detection_ros.imaging.frame import Pixels

SHIPPED_DIR = Path(__file__).parents[2] / "models"
ROLES = ("finder", "aligner", "eye", "large_eye", "eye_pair")
CHECKSUM_KEY = "eye_detection_ros"
LOG_GRAY = np.log(np.arange(256, dtype=np.float32) + np.float32(LOG_OFFSET))
_MAX_CACHED_SHAPES = 8
# The roles whose format 2 outputs inference reads.
_EXTENDED_ROLES = ("aligner", "eye")


def get_model_path(directory: str, role: str) -> Path:
    """Return the file of `role` in `directory`. An empty `directory` selects the shipped networks."""
    return (Path(directory).expanduser() if directory else SHIPPED_DIR) / f"{role}.onnx"


def append_checksum(content: bytes, role: str, version: int = FORMAT_VERSION) -> bytes:
    """Append the value of the file's last metadata entry. OpenCV does not detect corrupt weights."""
    return content + f"{role} {version} {hashlib.sha256(content).hexdigest()}".encode()


class ModelFile(NamedTuple):
    content: bytes
    lacks_outputs: bool
    """Whether the file has an earlier format, with fewer outputs than its role has now."""


def read_model(path: Path) -> ModelFile:
    """Read and verify a network file, whose stem is its role.

    Raises:
        ModelError: If the file is unreadable, or its checksum, role or format does not match.
    """
    try:
        content = path.read_bytes()
    except OSError as error:
        raise ModelError(f"cannot read the network {path}: {error.strerror}") from error
    body = content[: -len(append_checksum(b"", path.stem))]
    for version in range(FORMAT_VERSION, 0, -1):
        if content == append_checksum(body, path.stem, version):
            return ModelFile(content, version < FORMAT_VERSION and path.stem in _EXTENDED_ROLES)
    raise ModelError(
        f"the network {path} is corrupt, or is not a `{path.stem}` network of format {FORMAT_VERSION} or "
        "earlier from `eye-detect train`"
    )


class Model:
    """One network. Outputs that a file of an earlier format lacks come from the shipped network."""

    def __init__(self, directory: str, role: str) -> None:
        path = get_model_path(directory, role)
        content, lacks_outputs = read_model(path)
        self._backend = create_backend(content)
        self._runners: dict[tuple[int, ...], Runner] = {}
        self.hashes = {path.name: hashlib.sha256(content).hexdigest()}
        self._shipped = Model("", role) if lacks_outputs and directory else None
        if self._shipped:
            self.hashes[f"shipped/{path.name}"] = self._shipped.hashes[path.name]

    def run(self, batch: Pixels) -> Pixels:
        """Return the output for a normalized float32 `batch` of shape (n, 1, height, width).

        The next call may overwrite the returned array.
        """
        run_batch = self._runners.get(batch.shape)
        if run_batch is None:
            if len(self._runners) >= _MAX_CACHED_SHAPES:
                del self._runners[next(iter(self._runners))]
            run_batch = self._runners[batch.shape] = self._backend.create_runner()
        outputs = run_batch(batch)
        if self._shipped:
            return np.hstack([outputs, self._shipped.run(batch)[:, outputs.shape[1] :]])
        return outputs

    def run_on_crops(self, *crops: Pixels) -> list[list[float]]:
        """Normalize each 8-bit crop, and return its outputs."""
        batch = np.empty((len(crops), 1, *crops[0].shape), np.float32)
        for index, crop in enumerate(crops):
            logs = cv2.LUT(crop, LOG_GRAY)
            mean, deviation = cv2.meanStdDev(logs)
            gain = 1 / (deviation.item() + CONTRAST_FLOOR)
            cv2.addWeighted(logs, gain, logs, 0, -gain * mean.item(), batch[index, 0])
        outputs: list[list[float]] = self.run(batch).tolist()
        return outputs


def sigmoid(logit: float) -> float:
    return 0.5 + 0.5 * math.tanh(logit / 2)


def to_logit(probability: float) -> float:
    return math.log((probability + 1e-12) / (1 - probability + 1e-12))
