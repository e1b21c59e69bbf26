"""Fixtures of the training tests, which are skipped without the `train` extra."""

from importlib.util import find_spec

import cv2
import pytest

HAS_TRAIN_EXTRA = all(map(find_spec, ("torch", "onnx")))
collect_ignore_glob = [] if HAS_TRAIN_EXTRA else ["test_*.py"]


@pytest.fixture(autouse=True)
def _seed_torch():
    import torch

    torch.manual_seed(0)
    torch.set_num_threads(1)


@pytest.fixture
def gray(portrait):
    return cv2.cvtColor(portrait, cv2.COLOR_BGR2GRAY)


@pytest.fixture
def write_labels(gray, portrait_eyes, tmp_path):
    """Return a function that writes the portrait and a label file with additional columns."""

    def write(pupils=portrait_eyes, **columns):
        cv2.imwrite(str(tmp_path / "face.png"), gray)
        names = ("image", "right_x", "right_y", "left_x", "left_y", *columns)
        values = ("face.png", *pupils[0], *pupils[1], *columns.values())
        path = tmp_path / "labels.csv"
        path.write_text(f"{','.join(names)}\n{','.join(map(str, values))}\n")
        return path

    return write
