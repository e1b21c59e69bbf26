"""Inference backends: ONNX Runtime where it is installed, and otherwise OpenCV, which rosdep provides."""

import os
from collections.abc import Callable
from functools import cache
from importlib import import_module
from types import ModuleType
from typing import Any

import cv2
import numpy as np

from eye_detection_ros.imaging.frame import Pixels

Runner = Callable[[Pixels], Pixels]
"""Runs a network on float32 batches of one shape. The next call may overwrite the array that it returns."""

_LOG_ERRORS_ONLY = 3


@cache
def import_onnx_runtime() -> ModuleType | None:
    """Return the `onnxruntime` module, or None if it is not installed."""
    # By default, ONNX Runtime stores a device id and sends usage events to its publisher.
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    try:
        return import_module("onnxruntime")
    except ImportError:
        return None


class OpenCvBackend:
    """Runs the ONNX file `content` with `cv2.dnn`."""

    def __init__(self, content: bytes) -> None:
        self._content = np.frombuffer(content, np.uint8)

    def create_runner(self) -> Runner:
        """Load the network again, because a change of the input shape reallocates every layer."""
        net = cv2.dnn.readNetFromONNX(self._content)

        def run_batch(batch: Pixels) -> Pixels:
            net.setInput(batch)
            return net.forward()

        return run_batch


class OnnxRuntimeBackend:
    """Runs the ONNX file `content` with the module `onnx_runtime`, in the calling thread."""

    def __init__(self, onnx_runtime: ModuleType, content: bytes) -> None:
        options = onnx_runtime.SessionOptions()
        # The networks are too small for a thread pool, whose idle threads would spin.
        options.intra_op_num_threads = 1
        options.log_severity_level = _LOG_ERRORS_ONLY
        # Both would retain memory for every input shape that a series of stills has had.
        options.enable_mem_pattern = options.enable_cpu_mem_arena = False
        self._session: Any = onnx_runtime.InferenceSession(
            content, options, providers=["CPUExecutionProvider"]
        )

    def create_runner(self) -> Runner:
        """Bind an input and an output buffer at the first call, which saves an eighth of each later one."""
        session, binding = self._session, self._session.io_binding()
        buffers: list[Pixels] = []

        def run_batch(batch: Pixels) -> Pixels:
            if buffers:
                buffers[0][...] = batch
                session.run_with_iobinding(binding)
            else:
                input_name, output_name = session.get_inputs()[0].name, session.get_outputs()[0].name
                inputs, (outputs,) = batch.copy(), session.run(None, {input_name: batch})
                binding.bind_input(input_name, "cpu", 0, np.float32, inputs.shape, inputs.ctypes.data)
                binding.bind_output(output_name, "cpu", 0, np.float32, outputs.shape, outputs.ctypes.data)
                buffers.extend((inputs, outputs))
            return buffers[1]

        return run_batch


def create_backend(content: bytes) -> OnnxRuntimeBackend | OpenCvBackend:
    """Return the fastest installed backend for the ONNX file `content`."""
    onnx_runtime = import_onnx_runtime()
    return OnnxRuntimeBackend(onnx_runtime, content) if onnx_runtime else OpenCvBackend(content)
