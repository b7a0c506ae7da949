"""A built-in network as an ONNX graph, made from the entries in model/."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from digitlab.data.dataset import Coding, DataInfo
from digitlab.errors import needs_extra
from digitlab.model.activations import ACTIVATIONS
from digitlab.model.network import Network
from digitlab.model.transforms import deskew_onnx
from digitlab.model.weights import Weights

with needs_extra("onnx", "the format onnx"):
    from onnx import TensorProto, helper, numpy_helper

OPSET, IR_VERSION = 17, 8


class Graph:
    def __init__(self, state_dict: Weights) -> None:
        self.nodes: list[Any] = []
        self.constants = dict(state_dict)

    def node(self, operator: str, *inputs: object, **attributes: Any) -> str:
        output = f"{operator.lower()}{len(self.nodes)}"
        names = [each if isinstance(each, str) else self._constant(each) for each in inputs]
        self.nodes.append(helper.make_node(operator, names, [output], **attributes))
        return output

    def _constant(self, value: object) -> str:
        array, name = np.asarray(value), f"given{len(self.constants)}"
        self.constants[name] = array.astype(np.float32 if array.dtype.kind == "f" else np.int64)
        return name


def _from_values(graph: Graph, data: DataInfo) -> str:
    """Add the nodes that turn the user's numbers into inputs, which are rounded only at the end."""
    assert data.scaling
    node, kind = graph.node, TensorProto.DOUBLE if data.needs_float64 else TensorProto.FLOAT

    def constant(values: Sequence[float]) -> str:
        return node("Constant", value=helper.make_tensor("", kind, [len(values)], values))

    h = node("Flatten", "pixels")
    if data.columns:
        _, sources, fills, codes = Coding.of(data.columns)
        h = node("Gather", h, sources, axis=1)
        h = node("Where", node("IsNaN", h), constant(fills), h)
        marks = node("Cast", node("Equal", h, constant(codes)), to=kind)
        h = node("Where", node("IsNaN", constant(codes)), h, marks)
    h = node("Div", node("Sub", h, constant(data.scaling.offsets)), constant(data.scaling.scales))
    return node("Cast", h, to=TensorProto.FLOAT)


def serialized(network: Network, data: DataInfo, weights: Weights, facts: dict[str, str]) -> bytes:
    graph = Graph(weights)
    node = graph.node
    h = _from_values(graph, data) if data.scaling else node("Div", "pixels", 255.0)
    if network.deskew:
        h = deskew_onnx(graph, node("Reshape", h, [-1, *network.input_shape]), network.image_shape)
    h = node("Sub", h, network.centre) if network.centre else h
    h = node("Reshape", h, [-1, *network.blocks[0].layers[0].inputs])
    for index, block in enumerate(network.blocks):
        z = h
        for at, layer in enumerate(block.layers):
            z = layer.onnx(graph, z, network.torch_names(index, at))
        if block.is_branch:
            z = node("Add", node("Slice", h, [0], [block.units], [1]), z)
        is_hidden = index < network.depth - 1
        h = ACTIVATIONS[network.activation].onnx(graph, z) if is_hidden else z
    graph.nodes.append(helper.make_node("Softmax", [h], ["probabilities"]))

    kind = TensorProto.DOUBLE if data.needs_float64 else TensorProto.FLOAT
    given = helper.make_tensor_value_info("pixels", kind, ["batch", *data.given_shape])
    answer = helper.make_tensor_value_info(
        "probabilities", TensorProto.FLOAT, ["batch", network.classes]
    )
    described = helper.make_graph(
        graph.nodes,
        "digitlab",
        inputs=[given],
        outputs=[answer],
        initializer=[numpy_helper.from_array(a, name) for name, a in graph.constants.items()],
    )
    model = helper.make_model(
        described,
        opset_imports=[helper.make_opsetid("", OPSET)],
        ir_version=IR_VERSION,
        producer_name="digitlab",
    )
    helper.set_model_props(model, facts)
    return bytes(model.SerializeToString())
