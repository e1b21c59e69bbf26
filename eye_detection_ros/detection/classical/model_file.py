"""The model file of a classical method: a versioned `.npz` archive of arrays, without pickles."""

import hashlib
import io
import zipfile
import zlib
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from eye_detection_ros.errors import ModelError, OutputError
from eye_detection_ros.files import write_atomically
from eye_detection_ros.imaging.frame import Pixels

FORMAT_VERSION = 2
MAX_BYTES = 256 * 2**20
_SHIPPED_MODEL_DIRECTORY = Path(__file__).parents[2] / "models"
_PARSE_ERRORS = (
    ValueError,
    KeyError,
    EOFError,
    OSError,
    RuntimeError,
    MemoryError,
    zipfile.BadZipFile,
    zlib.error,
)

Arrays = Mapping[str, Pixels]
Shapes = Mapping[str, tuple[int | str, ...]]
"""The expected shape of each array. A string is a size that training determines, equal wherever it occurs."""


def get_model_path(method: str, configured_path: str) -> Path:
    """Return `configured_path`, or the shipped model of `method` if that is empty."""
    if configured_path:
        return Path(configured_path).expanduser()
    return _SHIPPED_MODEL_DIRECTORY / f"{method}.npz"


def load_arrays(
    path: Path, method: str, shapes: Shapes, format_1_defaults: Arrays
) -> tuple[Arrays, dict[str, str]]:
    """Return the arrays named in `shapes` as float32, and `{file name: SHA-256}`.

    `format_1_defaults` supplies the arrays that files in format 1 lack.

    Raises:
        ModelError: If the file is unreadable or corrupt, belongs to another method or format version, or has
            a missing, misshapen or non-finite array.
    """
    try:
        with path.open("rb") as file:
            content = file.read(MAX_BYTES)
    except OSError as error:
        raise ModelError(f"cannot read {method}_model {path}: {error.strerror}") from error
    try:
        arrays = _parse_arrays(content, method, shapes, format_1_defaults)
        _check_arrays(arrays, shapes)
    except _PARSE_ERRORS as error:
        raise ModelError(f"{method}_model {path} is corrupt or invalid: {error}") from error
    return arrays, {path.name: hashlib.sha256(content).hexdigest()}


def save_arrays(path: Path, method: str, arrays: Arrays) -> None:
    """Write a model file atomically.

    Raises:
        OutputError: If `path` cannot be written.
    """
    entries = {"method": np.array(method), "version": np.array(FORMAT_VERSION), **arrays}
    try:
        with write_atomically(path, overwrite=True) as temporary_path, temporary_path.open("wb") as file:
            np.savez_compressed(file, **entries)  # type: ignore[arg-type, unused-ignore]
    except OSError as error:
        raise OutputError(f"cannot write the model {path}: {error.strerror}") from error


def _parse_arrays(content: bytes, method: str, shapes: Shapes, format_1_defaults: Arrays) -> Arrays:
    if sum(entry.file_size for entry in zipfile.ZipFile(io.BytesIO(content)).infolist()) > MAX_BYTES:
        raise ValueError(f"its decompressed size exceeds {MAX_BYTES // 2**20} MiB")
    with np.load(io.BytesIO(content), allow_pickle=False) as stored:
        if str(stored["method"]) != method:
            raise ValueError(f"it was trained for {stored['method']}")
        version = stored["version"].tolist()
        if version not in (1, FORMAT_VERSION):
            raise ValueError(f"it has format version {version}, expected 1 or {FORMAT_VERSION}")
        defaults = format_1_defaults if version == 1 else {}
        return {name: (defaults if name in defaults else stored)[name].astype(np.float32) for name in shapes}


def _check_arrays(arrays: Arrays, shapes: Shapes) -> None:
    named_sizes: dict[str, int] = {}
    for name, array in arrays.items():
        expected_shape = tuple(
            named_sizes.setdefault(size, actual_size) if isinstance(size, str) else size
            for size, actual_size in zip(shapes[name], array.shape, strict=False)
        )
        if array.shape != expected_shape or array.ndim != len(shapes[name]) or not array.size:
            raise ValueError(f"{name} has shape {array.shape}, expected {shapes[name]}")
        if not np.isfinite(array).all():
            raise ValueError(f"{name} contains NaN or infinite values")
