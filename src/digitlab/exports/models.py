"""A checkpoint as files that run without digitlab."""

import ast
import inspect
import io
import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import jinja2
import msgspec
import numpy as np

from digitlab import model, pictures
from digitlab._version import VERSION
from digitlab.analysis.model import Model
from digitlab.data.dataset import Coding, DataInfo
from digitlab.model import transforms
from digitlab.model.activations import ACTIVATIONS
from digitlab.model.initializers import INITIALIZERS
from digitlab.model.network import Block
from digitlab.model.schedules import SCHEDULES
from digitlab.model.upstrokes import add_upstrokes
from digitlab.model.weights import Weights, named
from digitlab.pictures import marks
from digitlab.pictures.finding.ink import LUMA
from digitlab.settings.kinds import shares_by_class
from digitlab.settings.optimizers import OPTIMIZERS, Hyperparameters
from digitlab.store.run import StoredRun
from digitlab.studies import network_text
from digitlab.training import focus
from digitlab.training.record import Record

Files = dict[str, bytes]
PICTURE_MODULES = (
    *("filters", "components"),
    *(f"finding/{name}" for name in ("ink", "clutter", "lines", "pieces", "locating")),
    *("fitting", "marks", "joining", "rows", "touching", "layout", "prepare", "meaning", "spacing"),
    *("reading", "decode"),
)
POLARITY = {
    "dark": "light marks on a dark ground",
    "light": "dark marks on a light ground",
    "mixed": "no fixed ground",
}
DESKEW = (
    "first resample the image bilinearly at (x + slant y + mean x, y + mean y), with x and y from "
    "its centre, the means of its ink, and slant = cov(x, y) / var(y)"
)
CODING = "make input_features: a gap takes its median, and a word or a marked gap sets its own to 1"
AS_GIVEN = "the numbers as the training files had them"
INVERTED = "; the training files had a light ground, so invert images like them first"


def describe(record: Record, checkpoint: str, scale: int = 255) -> dict[str, str]:
    """Return what a program needs to know to use the model, as text by name."""
    data = record.data
    polarity = POLARITY[data.preparation.ground] + (INVERTED if data.inverted else "")
    return {
        "class_names": json.dumps(data.class_names),
        "input_shape": json.dumps(data.given_shape),
        "input_type": "float64" if data.needs_float64 else "float32",
        "input_range": AS_GIVEN if data.scaling else f"0 (black) to {scale} (white)",
        "input_polarity": "red, green and blue" if data.channels > 1 else polarity,
        **({"input_scaling": msgspec.json.encode(data.scaling).decode()} if data.scaling else {}),
        **(_columns_of(data) if data.columns else {}),
        "preparation": msgspec.json.encode(data.preparation).decode(),
        "source": f"digitlab {VERSION}, run {record.id}, {checkpoint} checkpoint",
    }


def _columns_of(data: DataInfo) -> dict[str, str]:
    return {
        "input_range": f"{AS_GIVEN}; a gap is NaN, and a word is its place among its column's",
        "input_columns": msgspec.json.encode(data.used_columns).decode(),
        "input_features": json.dumps(Coding.of(data.columns).names),
    }


def _forward_in_words(record: Record, checkpoint: str) -> str:
    spec = record.spec
    steps = [CODING] if record.data.columns else []
    steps += ["(value - offset) / scale, by input_scaling"] if record.data.scaling else []
    steps += [DESKEW] if spec.deskew else []
    steps += [f"grey = the colours weighted by {LUMA}"] if record.sees_grey else []
    text = network_text.describe(spec, record.data)
    steps += text.equations
    if record.temperatures and not text.layers:  # A built-in network's last layer includes it.
        steps.append(f"its logits are divided by {record.temperatures[checkpoint]}")
    return "; ".join(steps)


def as_safetensors(run: StoredRun, checkpoint: str, stem: str) -> Files:
    from safetensors.numpy import save

    metadata = describe(run.record, checkpoint, scale=1)
    metadata["forward"] = _forward_in_words(run.record, checkpoint)
    state_dict = Model.of(run, checkpoint).state_dict()
    tensors = {name: np.asarray(array, order="C") for name, array in state_dict.items()}
    return {f"{stem}.safetensors": save(tensors, metadata)}


def _built_in_state_dict(run: StoredRun, checkpoint: str) -> Weights:
    """Return the weights under PyTorch's names, or refuse a model whose layers are not known."""
    state_dict = run.record.network.state_dict(named(Model.of(run, checkpoint).layers))
    return {name: np.ascontiguousarray(array) for name, array in state_dict.items()}


def as_onnx(run: StoredRun, checkpoint: str, stem: str) -> Files:
    weights = _built_in_state_dict(run, checkpoint)
    from digitlab.exports.onnx_model import serialized

    graph = serialized(
        run.record.network, run.record.data, weights, describe(run.record, checkpoint)
    )
    if run.record.data.scaling:  # It takes no pictures, and so needs no script to prepare them.
        return {f"{stem}.onnx": graph}
    code = _code_of(Path(pictures.__file__).parent, PICTURE_MODULES)
    files = {
        f"{stem}.onnx": graph,
        "predict.py": _script("predict.py", model=f"{stem}.onnx", **code),
    }
    if run.record.data.preparation.kind == "digit":
        files[marks.WEIGHTS.name] = marks.WEIGHTS.read_bytes()
    return files


def as_pytorch(run: StoredRun, checkpoint: str, stem: str) -> Files:
    record, spec, weights = run.record, run.record.spec, io.BytesIO()
    np.savez(weights, allow_pickle=False, **_built_in_state_dict(run, checkpoint))
    optimizer = None
    if not spec.code:
        form = OPTIMIZERS[spec.optimizer].torch(Hyperparameters(spec.momentum, spec.weight_decay))
        optimizer = form.source("torch.optim", "model.parameters()", "LR")
    script = _script(
        "model.py",
        spec=spec,
        data=record.data,
        coding=Coding.of(record.data.columns)[1:] if record.data.columns else (),
        network=record.network,
        layers=list(map(_torch_source, record.network.blocks)),
        facts=describe(record, checkpoint),
        weights=f"{stem}.npz",
        transforms=transforms,
        focus=focus,
        kept={record.data.class_names.index(n): s for n, s in shares_by_class(spec.keep).items()},
        upstrokes_source=inspect.getsource(add_upstrokes),
        activation=ACTIVATIONS[spec.activation].torch.source("nn"),
        initializer=INITIALIZERS[spec.initializer].torch,
        optimizer=optimizer,
        schedule=SCHEDULES[spec.schedule].__name__,
        schedule_source=inspect.getsource(SCHEDULES[spec.schedule]),
        **_code_of(Path(model.__file__).parent, ["module"]),
    )
    return {f"{stem}.py": script, f"{stem}.npz": weights.getvalue()}


def _torch_source(block: Block) -> str:
    first, *others = (layer.torch().source("nn") for layer in block.layers)
    return f"nn.Sequential({', '.join([first, *others])})" if others else first


def _code_of(folder: Path, names: Sequence[str]) -> dict[str, Any]:
    """Return the imports and the bodies of some of the package's modules, to make one script."""
    imports, bodies = set(), []
    for name in names:
        source = (folder / f"{name}.py").read_text("utf-8")
        module = ast.parse(source)
        found = [s for s in module.body if isinstance(s, ast.Import | ast.ImportFrom)]
        imports |= {line for line in map(ast.unparse, found) if "digitlab" not in line}
        body = "\n".join(source.splitlines()[found[-1].end_lineno :]).strip()
        title = str(ast.get_docstring(module)).partition("\n")[0]
        bodies.append(f"# --- {title}\n\n{body}")
    in_order = sorted(imports, key=lambda line: (line.startswith("from"), line))
    return {"imports": in_order, "bodies": bodies}


def _script(name: str, **values: object) -> bytes:
    """Render a script's template, which may put users' text into code only through `repr`."""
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
