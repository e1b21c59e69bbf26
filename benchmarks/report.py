"""Markdown output of the benchmarks."""

import math
import os
import platform
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

import cv2
import numpy as np

from eye_detection_ros.detection.networks.backend import import_onnx_runtime


def format_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    lines = [header, *rows]
    text = [f"| {' | '.join(map(str, cells))} |" for cells in lines]
    text.insert(1, "|---" * len(header) + "|")
    return "\n".join(text)


def format_value(value: float, unit: str, digits: int) -> str:
    """Return `value` with its unit, or a dash for NaN."""
    if math.isnan(value):
        return "-"
    return f"{value:.{digits}f}{'' if unit in ('%', '°', '') else ' '}{unit}"


def format_status(is_met: bool | None) -> str:
    return {True: "met", False: "**missed**", None: ""}[is_met]


def describe_hardware() -> str:
    """Return one sentence that names the CPU and the library versions."""
    cpu_info = Path("/proc/cpuinfo")
    model = re.search(r"model name\s*: (.*)", cpu_info.read_text()) if cpu_info.exists() else None
    runtime = import_onnx_runtime()
    return (
        f"Measured on {os.cpu_count()} cores ({model[1] if model else platform.machine()}), with "
        f"Python {platform.python_version()}, NumPy {np.__version__} and OpenCV {cv2.__version__}, "
        f"{f'with ONNX Runtime {runtime.__version__}' if runtime else 'without ONNX Runtime'}."
    )


def publish_blocks(blocks: Mapping[str, str], page: Path | None) -> None:
    """Print each block, and write it between the `<!-- NAME -->` and `<!-- /NAME -->` lines of `page`."""
    print("\n\n".join(blocks.values()))
    if page is None:
        return
    text = page.read_text(encoding="utf-8")
    for name, block in blocks.items():
        before, opening, rest = text.partition(f"<!-- {name} -->\n")
        _, closing, after = rest.partition(f"<!-- /{name} -->")
        if not closing:
            raise SystemExit(f"{page} has no markers for the block {name!r}, and was not changed")
        text = f"{before}{opening}{block}\n{closing}{after}"
    page.write_text(text, encoding="utf-8")
