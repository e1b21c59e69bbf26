"""Declares each parameter once. ROS descriptors, YAML files, `--set` and the docs derive from `Config`."""

import difflib
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from eye_detection_ros.config.classical import ClassicalParameters
from eye_detection_ros.config.detection import DetectionParameters
from eye_detection_ros.config.driver import DriverParameters
from eye_detection_ros.config.images import ImageParameters
from eye_detection_ros.config.node import NodeParameters
from eye_detection_ros.config.robot import RobotParameters
from eye_detection_ros.config.validation import ParameterSpec, ParameterValue
from eye_detection_ros.errors import ConfigError


@dataclass(frozen=True, kw_only=True)
class Config(
    NodeParameters,
    RobotParameters,
    DriverParameters,
    ClassicalParameters,
    ImageParameters,
    DetectionParameters,
):
    """All parameters, validated on construction."""

    def updated(self, changes: Mapping[str, Any]) -> "Config":
        """Return a copy with `changes` applied.

        Raises:
            ConfigError: If a name is unknown or a value is invalid.
        """
        for name in changes:
            self.get_parameter_spec(name)
        return replace(self, **changes)

    @classmethod
    def get_parameter_spec(cls, name: str) -> ParameterSpec:
        """Return the declaration of `name`, or raise a `ConfigError` that suggests the nearest name."""
        specs = cls.get_parameter_specs()
        if name not in specs:
            matches = difflib.get_close_matches(str(name).lower(), specs, n=1)
            suggestion = f"; did you mean {matches[0]}?" if matches else ""
            raise ConfigError(f"unknown parameter {name!r}{suggestion}")
        return specs[name]

    def get_result_parameters(self) -> dict[str, ParameterValue]:
        """Return the parameters that can change the results of a replay, by name."""
        specs = self.get_parameter_specs()
        return {name: getattr(self, name) for name, spec in specs.items() if spec.affects_results}
