"""What a run records about itself, so that it can be reproduced."""

import json
from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

from eye_detection_ros import __version__
from eye_detection_ros.config import Config

FORMAT_VERSION = 1
"""Increases when an output field is removed or changes its meaning, but not when one is added."""


def build_provenance(config: Config, model_hashes: Mapping[str, str]) -> dict[str, Any]:
    """Return the package version, all parameters and each model file's SHA-256, as JSON types."""
    return {
        "package_version": __version__,
        "settings": json.loads(json.dumps(dict(sorted(asdict(config).items())))),
        "model_hashes": dict(sorted(model_hashes.items())),
    }
