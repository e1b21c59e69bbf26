"""Reads parameters from a ROS parameter file, without ROS."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import yaml

from eye_detection_ros.config import Config
from eye_detection_ros.errors import ConfigError

NODE_NAME = "eye_detector"
MAX_FILE_BYTES = 1 << 20

_PARAMETERS_KEY = "ros__parameters"
_BUILTIN_PARAMETERS = ("use_sim_time", "start_type_description_service", "qos_overrides")
_WILDCARD_NODE = "/**"
_WHITESPACE_HINTS = {"\t": "use spaces, not tabs", "\xa0": "replace the no-break space there by a plain one"}


class _Loader(yaml.SafeLoader):
    def compose_node(self, parent: yaml.Node | None, index: yaml.Node | int | None) -> yaml.Node:
        if self.check_event(yaml.AliasEvent):
            line = self.line + 1
            raise ConfigError(
                f"line {line}: ROS does not read YAML aliases; write the value out, or quote it"
            )
        return super().compose_node(parent, index)


# ROS reads 1e-3 and -.5 as numbers, and YAML 1.1 as text.
_Loader.add_implicit_resolver(
    "tag:yaml.org,2002:float", re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?$"), list("-+.0123456789")
)


class _Entry(NamedTuple):
    node: str
    name: str
    value: yaml.Node
    line: int


def is_ros_parameter(name: str) -> bool:
    """Return whether `name` is one of the parameters that ROS declares on every node."""
    return name.partition(".")[0] in _BUILTIN_PARAMETERS


def load_config(path: Path) -> Config:
    """Return the parameters that the node would read from the YAML file at `path`.

    Sections for other nodes are ignored. A file of bare `name: value` lines is accepted too.

    Raises:
        ConfigError: If the file is unreadable or invalid. The message names the line.
    """
    try:
        with Path(path).open("rb") as file:
            content = file.read(MAX_FILE_BYTES + 1)
        if len(content) > MAX_FILE_BYTES:
            raise ConfigError(f"a parameter file may have {MAX_FILE_BYTES} bytes at most")
        documents = yaml.compose_all(content, Loader=_Loader)
        return _build_config([entry for document in documents for entry in _iter_entries(document)])
    except OSError as error:
        raise ConfigError(f"{path}: {error.strerror}") from error
    except yaml.MarkedYAMLError as error:
        raise ConfigError(f"{path}: {_format_syntax_error(error)}") from error
    except yaml.YAMLError as error:
        raise ConfigError(f"{path}: not UTF-8 text: {str(error).splitlines()[0]}") from error
    except RecursionError as error:
        raise ConfigError(f"{path}: nested too deeply for a parameter file") from error
    except ConfigError as error:
        raise ConfigError(f"{path}: {error}") from error


def parse_value(name: str, text: str) -> object:
    """Parse `text` as a parameter file would for the parameter `name`. A string parameter needs no quotes.

    Raises:
        ConfigError: If `name` is unknown or `text` is not valid YAML.
    """
    if isinstance(Config.get_parameter_spec(name).default, str):
        return text
    try:
        return yaml.load(text, _Loader)
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        raise ConfigError(f"cannot parse {text!r} as a value for {name}") from error


def _format_syntax_error(error: yaml.MarkedYAMLError) -> str:
    problem, mark = f"not valid YAML: {error.problem}", error.problem_mark
    if mark is None:
        return problem
    nearby = "\n".join((mark.buffer or "").splitlines()[max(0, mark.line - 1) : mark.line + 1])
    hints = [hint for character, hint in _WHITESPACE_HINTS.items() if character in nearby]
    return "; ".join([f"line {mark.line + 1}: {problem}", *hints])


def _iter_pairs(mapping: yaml.Node) -> Iterator[tuple[str, yaml.Node, int]]:
    """Yield each key, value and line number. Repeated keys are kept, because ROS merges repeated sections."""
    if mapping.tag.endswith(":null"):
        return
    if not isinstance(mapping, yaml.MappingNode):
        raise ConfigError(
            f"line {mapping.start_mark.line + 1}: expected `name: value`, with a space after the colon"
        )
    for key, value in mapping.value:
        if not isinstance(key, yaml.ScalarNode):
            raise ConfigError(f"line {key.start_mark.line + 1}: a name must be plain text")
        yield key.value, value, key.start_mark.line + 1


def _iter_entries(mapping: yaml.Node, node: str = "") -> Iterator[_Entry]:
    for key, value, line in _iter_pairs(mapping):
        if key == _PARAMETERS_KEY:
            yield from (_Entry(node or _WILDCARD_NODE, *pair) for pair in _iter_pairs(value))
        elif isinstance(value, yaml.MappingNode) and not is_ros_parameter(key):
            yield from _iter_entries(value, f"{node}/{key.strip('/')}")
        elif node:
            raise ConfigError(
                f"line {line}: {key!r} must be indented under `{_PARAMETERS_KEY}:`, and is under {node}"
            )
        else:
            yield _Entry(_WILDCARD_NODE, key, value, line)


def _select_detector_sections(entries: list[_Entry]) -> set[str]:
    """Return the node names whose sections apply to the detector."""
    names: dict[str, set[str]] = {}
    for entry in entries:
        names.setdefault(entry.node, set()).add(entry.name)
    wildcards = {node for node in names if set(node) <= set("/*") or node == f"/**/{NODE_NAME}"}
    others = names.keys() - wildcards
    named = {node for node in others if node.endswith(f"/{NODE_NAME}")}
    if not named:
        # A renamed detector is recognized by its parameters. Other nodes may share one or two.
        known = Config.get_parameter_specs().keys()
        named = {node for node in others if 2 * len(names[node] & known) > len(names[node])}
    if len(named) > 1:
        raise ConfigError(f"it has parameters for several detectors ({', '.join(sorted(named))}): keep one")
    if len(others) > 1 and not named and not wildcards:
        raise ConfigError(f"it has no parameters for {NODE_NAME}, only for {', '.join(sorted(others))}")
    return (wildcards | named) or others


def _build_config(entries: list[_Entry]) -> Config:
    entries = [entry for entry in entries if not is_ros_parameter(entry.name)]
    nodes = _select_detector_sections(entries)
    changes = {}
    for entry in (entry for entry in entries if entry.node in nodes):
        try:
            spec = Config.get_parameter_spec(entry.name)
            changes[entry.name] = spec.validate_value(entry.name, _construct_value(entry.value))
        except ConfigError as error:
            raise ConfigError(f"line {entry.line}: {error}") from error
    return Config().updated(changes)


def _construct_value(node: yaml.Node) -> Any:
    try:
        return _Loader("").construct_object(node, deep=True)
    except (ValueError, KeyError, AttributeError) as error:  # For example, the date 2024-02-30.
        raise ConfigError(f"cannot read the value {node.value!r}") from error
