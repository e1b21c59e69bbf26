"""Conversion between `Network` and opset 11 ONNX files, which every supported OpenCV version reads."""

from pathlib import Path

import onnx
import torch
from onnx import helper, numpy_helper
from torch import Tensor

from eye_detection_ros.detection.networks.crop_geometry import FORMAT_VERSION
from eye_detection_ros.detection.networks.model import CHECKSUM_KEY, append_checksum, read_model
from eye_detection_ros.files import write_atomically
from eye_detection_ros.training.networks import ARCHITECTURES, KERNEL_PX, Network


def export_network(network: Network, path: Path) -> None:
    """Write `network` to `path`, whose stem is its role. The file takes an already normalized input."""
    nodes: list[onnx.NodeProto] = []
    constants: list[onnx.TensorProto] = []

    def add_node(operator: str, *tensors: Tensor, **attributes: int | list[int]) -> None:
        names = [f"constant{len(constants) + index}" for index in range(len(tensors))]
        for name, tensor in zip(names, tensors, strict=True):
            constants.append(numpy_helper.from_array(tensor.detach().cpu().numpy(), name))
        source = nodes[-1].output[0] if nodes else "gray"
        nodes.append(helper.make_node(operator, [source, *names], [f"value{len(nodes)}"]))
        nodes[-1].attribute.extend(helper.make_attribute(key, value) for key, value in attributes.items())

    for layer in network.layers:
        weight, bias = layer.fold_batch_norm()
        if layer.stride:
            add_node(
                "Conv",
                weight.view(layer.kernel_shape),
                bias,
                kernel_shape=[KERNEL_PX] * 2,
                strides=[layer.stride] * 2,
                pads=[KERNEL_PX // 2] * 4,
            )
        else:
            add_node("Flatten", axis=1)
            add_node("Gemm", weight, bias, transB=1)
        add_node("Relu")
    crop, head = network.architecture.crop, network.head
    if crop:
        add_node("Gemm", head.weight, head.bias, transB=1)
    else:
        add_node("Conv", head.weight[..., None, None], head.bias, kernel_shape=[1, 1])

    input_shape: list[str | int] = ["batch", 1, *([crop.height, crop.width] if crop else ["rows", "columns"])]
    output_shape: list[str | int] = [
        "batch",
        head.out_features,
        *([] if crop else ["cell_rows", "cell_columns"]),
    ]
    graph = helper.make_graph(
        nodes,
        path.stem,
        [helper.make_tensor_value_info("gray", onnx.TensorProto.FLOAT, input_shape)],
        [helper.make_tensor_value_info(nodes[-1].output[0], onnx.TensorProto.FLOAT, output_shape)],
        constants,
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 11)], ir_version=6)
    model.model_version = FORMAT_VERSION
    placeholder = append_checksum(b"", path.stem)
    helper.set_model_props(model, {CHECKSUM_KEY: placeholder.decode()})
    with write_atomically(path, overwrite=True) as partial_path:
        partial_path.write_bytes(
            append_checksum(model.SerializeToString().removesuffix(placeholder), path.stem)
        )


def import_network(path: Path) -> Network:
    """Return the network in `path`, whose stem is its role, without batch normalization.

    A file with fewer dense units or outputs than the current architecture keeps its outputs: the additional
    units start with random weights and are not connected to them.

    Raises:
        ModelError: If the file is missing or corrupt.
    """
    stored = onnx.load_from_string(read_model(path).content).graph.initializer
    constants = (torch.from_numpy(numpy_helper.to_array(constant).copy()) for constant in stored)
    network = Network(ARCHITECTURES[path.stem], batch_norm=False).eval()
    parameters = [(layer.weight, layer.bias) for layer in network.layers]
    with torch.no_grad():
        for weight, bias in [*parameters, (network.head.weight, network.head.bias)]:
            stored_weight = next(constants).flatten(1)
            row_count, column_count = stored_weight.shape
            weight[:row_count] = 0
            weight[:row_count, :column_count] = stored_weight
            bias[:row_count] = next(constants)
    return network
