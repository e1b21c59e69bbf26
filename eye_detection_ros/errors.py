"""Exceptions whose messages are written for the user."""


class EyeDetectionError(Exception):
    """Base class of the exceptions that this package raises."""


class ConfigError(EyeDetectionError, ValueError):
    """A parameter has an unknown name or an invalid value."""


class ImageError(EyeDetectionError, ValueError):
    """An image cannot be decoded or used."""


class ModelError(EyeDetectionError):
    """A model file is missing or corrupt."""


class InputError(EyeDetectionError):
    """A recording, label file or data set cannot be read."""


class OutputError(EyeDetectionError):
    """A result cannot be written to the requested path."""


def prefix_error_message(name: str, error: Exception) -> str:
    """Return the message of `error`, prefixed with `name` unless it already contains it."""
    return str(error) if name in str(error) else f"{name}: {error}"
