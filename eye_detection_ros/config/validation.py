"""Declaration and validation of parameters."""

import math
from dataclasses import dataclass, field, fields
from typing import Any, TypeVar

from eye_detection_ros.errors import ConfigError

ParameterValue = bool | int | float | str | tuple[float, ...]
_V = TypeVar("_V", bound=ParameterValue)

_TYPE_DESCRIPTIONS = {bool: "true or false", int: "a whole number", float: "a number", str: "text"}


@dataclass(frozen=True)
class ParameterSpec:
    """A parameter's default, description and constraints. Its type is that of `default`."""

    default: ParameterValue
    description: str
    limits: tuple[float, float] | None = None
    choices: tuple[ParameterValue, ...] = ()
    affects_results: bool = True
    """False if no replay result depends on the parameter, so that changing it does not invalidate a batch."""

    def validate_value(self, name: str, value: object) -> Any:
        """Return `value` converted to the parameter's type: `1` to `1.0`, `Haar` to `haar`.

        Raises:
            ConfigError: If `value` has the wrong type or violates `limits` or `choices`.
        """
        if not isinstance(self.default, tuple):
            return self._validate_scalar(name, value, type(self.default))
        if not isinstance(value, list | tuple) or len(value) != len(self.default):
            raise ConfigError(f"{name} must be a list of {len(self.default)} numbers, not {value!r}")
        return tuple(self._validate_scalar(name, item, float) for item in value)

    def _validate_scalar(self, name: str, value: Any, value_type: type) -> Any:
        is_number = isinstance(value, int | float) and not isinstance(value, bool) and math.isfinite(value)
        if value_type in (int, float):
            has_type = is_number and (value_type is float or value == int(value))
        else:
            has_type = isinstance(value, value_type)
        if not has_type:
            raise ConfigError(f"{name} must be {_TYPE_DESCRIPTIONS[value_type]}, not {value!r}")
        value = value_type(value)
        if self.choices:
            value = value.strip().lower() if value_type is str else value
            if value not in self.choices:
                raise ConfigError(f"{name} must be one of {', '.join(map(str, self.choices))}, not {value!r}")
        if self.limits and not self.limits[0] <= value <= self.limits[1]:
            raise ConfigError(f"{name} must be from {self.limits[0]} to {self.limits[1]}, not {value!r}")
        return value


def declare_parameter(
    default: _V,
    description: str,
    *,
    limits: tuple[float, float] | None = None,
    choices: tuple[_V, ...] = (),
    affects_results: bool = True,
) -> _V:
    """Declare a field of a `ParameterGroup`. The arguments are those of `ParameterSpec`."""
    spec = ParameterSpec(default, description, limits, choices, affects_results)
    return field(default=default, metadata={"spec": spec})


@dataclass(frozen=True, kw_only=True)
class ParameterGroup:
    """Related parameters. A group with constraints between its parameters extends `__post_init__`."""

    @classmethod
    def get_parameter_specs(cls) -> dict[str, ParameterSpec]:
        return {entry.name: entry.metadata["spec"] for entry in fields(cls)}

    def __post_init__(self) -> None:
        for name, spec in self.get_parameter_specs().items():
            object.__setattr__(self, name, spec.validate_value(name, getattr(self, name)))
