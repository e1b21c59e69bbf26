"""Conversion between `Config` and ROS parameters."""

from collections.abc import Iterable
from typing import Any

from rcl_interfaces.msg import FloatingPointRange, IntegerRange, ParameterDescriptor
from rclpy.node import Node
from rclpy.parameter import Parameter

from eye_detection_ros.config import Config
from eye_detection_ros.config.file import is_ros_parameter
from eye_detection_ros.config.validation import ParameterSpec

_READ_ONLY_PARAMETERS = {"autostart"}


def declare_config(node: Node) -> Config:
    """Declare every parameter of `Config` on `node`, and return the initial values.

    Raises:
        ConfigError: If an override has an unknown name or an invalid value.
    """
    # rclpy ignores an override with a misspelled name, and has no public accessor for the overrides.
    config = update_config(Config(), node._parameter_overrides.values())
    node.declare_parameters(
        "",
        [
            (name, _get_ros_value(config, name), _build_descriptor(name, spec))
            for name, spec in config.get_parameter_specs().items()
        ],
        ignore_override=True,
    )
    return config


def update_config(config: Config, parameters: Iterable[Parameter]) -> Config:
    """Return a copy of `config` with the values of `parameters`, or raise a `ConfigError`."""
    return config.updated(
        {
            parameter.name: parameter.value.tolist()
            if hasattr(parameter.value, "tolist")
            else parameter.value
            for parameter in parameters
            if not is_ros_parameter(parameter.name)
        }
    )


def normalize_parameters(node: Node, parameters: Iterable[Parameter], config: Config) -> list[Parameter]:
    """Return `parameters` in the form that rclpy accepts.

    Values take their types from `config`, so `1` can set a float. A read-only parameter is omitted if its
    value is unchanged, so that `ros2 param load` accepts a complete file.
    """
    converted = (
        parameter
        if is_ros_parameter(parameter.name)
        else Parameter(parameter.name, value=_get_ros_value(config, parameter.name))
        for parameter in parameters
    )
    return [parameter for parameter in converted if not _is_unchanged_read_only(node, parameter)]


def _is_unchanged_read_only(node: Node, parameter: Parameter) -> bool:
    return bool(
        node.has_parameter(parameter.name)
        and node.describe_parameter(parameter.name).read_only
        and node.get_parameter(parameter.name).value == parameter.value
    )


def _get_ros_value(config: Config, name: str) -> Any:
    value = getattr(config, name)
    return list(value) if isinstance(value, tuple) else value


def _build_descriptor(name: str, spec: ParameterSpec) -> ParameterDescriptor:
    descriptor = ParameterDescriptor(description=spec.description, read_only=name in _READ_ONLY_PARAMETERS)
    if spec.choices:
        descriptor.additional_constraints = "One of: " + ", ".join(map(str, spec.choices))
    if spec.limits:
        low, high = spec.limits
        if isinstance(spec.default, tuple):
            descriptor.additional_constraints = f"{len(spec.default)} numbers, each from {low} to {high}"
        elif isinstance(spec.default, int):
            descriptor.integer_range = [IntegerRange(from_value=int(low), to_value=int(high), step=1)]
        else:
            descriptor.floating_point_range = [
                FloatingPointRange(from_value=float(low), to_value=float(high))
            ]
    return descriptor
