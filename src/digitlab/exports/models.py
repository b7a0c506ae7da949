"""A checkpoint as files that run without digitlab."""

import ast
import io
import json
from pathlib import Path
from typing import Any

import jinja2
import msgspec
import numpy as np

from digitlab import pictures
from digitlab._version import VERSION
from digitlab.arrays import Floats
from digitlab.errors import needs_extra
from digitlab.model import distortion
from digitlab.model.network import Weights
from digitlab.store.run import StoredRun
from digitlab.training.record import Record
from digitlab.training.streams import WARM_UP

Files = dict[str, bytes]
OPSET, IR_VERSION = 17, 8
PICTURE_MODULES = ("filters", "ink", "components", "clutter", "strokes", "prepare", "decode")
POLARITY = {
    "dark": "light marks on a dark ground",
    "light": "dark marks on a light ground",
    "mixed": "no fixed ground",
}
INVERTED = "; the training files had a light ground, so invert images like them first"


def describe(record: Record, checkpoint: str, scale: int = 255) -> dict[str, str]:
    """What a program needs to know to use the model."""
    data = record.data
    return {
        "class_names": json.dumps(data.class_names),
        "input_shape": json.dumps([data.height, data.width]),
        "input_range": f"0 (black) to {scale} (white)",
        "input_polarity": POLARITY[data.preparation.ground] + (INVERTED if data.inverted else ""),
        "preparation": msgspec.json.encode(data.preparation).decode(),
        "source": f"digitlab {VERSION}, run {record.id}, {checkpoint} checkpoint",
    }


def _tensors(weights: Weights) -> dict[str, Floats]:
    """Named and shaped as in PyTorch's Linear: (outputs, inputs)."""
    named = (
        (f"layers.{index}.{part}", array)
        for index, layer in enumerate(weights)
        for part, array in layer._asdict().items()
    )
    return {name: np.ascontiguousarray(array.T) for name, array in named}


def as_safetensors(run: StoredRun, checkpoint: str, stem: str) -> Files:
    from safetensors.numpy import save

    hidden = "h = relu(W h + b)"
    if run.record.spec.residual:
        hidden += " for the first, then h = relu(h[:outputs] + W h + b)"
    forward = (
        f"h = the image, flattened row by row; each layer but the last: {hidden}; softmax(W h + b)"
    )
    metadata = describe(run.record, checkpoint, scale=1) | {"forward": forward}
    return {f"{stem}.safetensors": save(_tensors(run.weights(checkpoint)), metadata)}


def as_onnx(run: StoredRun, checkpoint: str, stem: str) -> Files:
    with needs_extra("onnx", "the format onnx"):
        from onnx import TensorProto, helper, numpy_helper

    network, data = run.record.network, run.record.data
    nodes: list[Any] = []
    constants: dict[str, Any] = _tensors(run.weights(checkpoint))

    def node(operator: str, *inputs: str, **attributes: Any) -> str:
        nodes.append(
            helper.make_node(operator, inputs, [f"{operator.lower()}{len(nodes)}"], **attributes)
        )
        return str(nodes[-1].output[0])

    def constant(value: Any) -> str:
        constants[name := f"constant{len(constants)}"] = value
        return name

    h = node("Div", node("Flatten", "pixels"), constant(np.array(255, np.float32)))
    for layer, (_, outputs) in enumerate(network.shapes):
        z = node("Gemm", h, f"layers.{layer}.weight", f"layers.{layer}.bias", transB=1)
        if network.is_branch(layer):
            z = node(
                "Add",
                node("Slice", h, *(constant(np.array([n], np.int64)) for n in (0, outputs, 1))),
                z,
            )
        h = node("Relu", z) if layer < network.depth - 1 else z
    nodes.append(helper.make_node("Softmax", [h], ["probabilities"]))
    graph = helper.make_graph(
        nodes,
        "digitlab",
        [
            helper.make_tensor_value_info(
                "pixels", TensorProto.FLOAT, ["batch", data.height, data.width]
            )
        ],
        [
            helper.make_tensor_value_info(
                "probabilities", TensorProto.FLOAT, ["batch", network.classes]
            )
        ],
        [numpy_helper.from_array(array, name) for name, array in constants.items()],
    )
    model = helper.make_model(
        graph,
        opset_imports=[helper.make_opsetid("", OPSET)],
        ir_version=IR_VERSION,
        producer_name="digitlab",
    )
    helper.set_model_props(model, describe(run.record, checkpoint))
    script = _script("predict.py", model=f"{stem}.onnx", **_picture_code())
    return {f"{stem}.onnx": model.SerializeToString(), "predict.py": script}


def as_pytorch(run: StoredRun, checkpoint: str, stem: str) -> Files:
    record, weights = run.record, io.BytesIO()
    np.savez(weights, allow_pickle=False, **_tensors(run.weights(checkpoint)))
    facts = describe(record, checkpoint)
    script = _script(
        "model.py",
        spec=record.spec,
        data=record.data,
        network=record.network,
        facts=facts,
        weights=f"{stem}.npz",
        distortion=distortion,
        warm_up=WARM_UP,
    )
    return {f"{stem}.py": script, f"{stem}.npz": weights.getvalue()}


def _picture_code() -> dict[str, Any]:
    """The package's own preparation, as one module."""
    folder, imports, bodies = Path(pictures.__file__).parent, set(), []
    for name in PICTURE_MODULES:
        source = (folder / f"{name}.py").read_text("utf-8")
        module = ast.parse(source)
        found = [s for s in module.body if isinstance(s, ast.Import | ast.ImportFrom)]
        imports |= {line for line in map(ast.unparse, found) if "digitlab" not in line}
        body = "\n".join(source.splitlines()[found[-1].end_lineno :]).strip()
        bodies.append(f"# --- {ast.get_docstring(module)}\n\n{body}")
    return {
        "imports": sorted(imports, key=lambda line: (line.startswith("from"), line)),
        "bodies": bodies,
    }


def _script(name: str, **values: object) -> bytes:
    """Templates put users' text into code only through `repr`."""
    loader = jinja2.FileSystemLoader(Path(__file__).with_name("templates"))
    environment = jinja2.Environment(
        loader=loader,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters["repr"] = repr
    return environment.get_template(f"{name}.jinja").render(**values).encode()


EXPORTERS = {"safetensors": as_safetensors, "onnx": as_onnx, "pytorch": as_pytorch}
