"""A calibrated model as an ONNX file."""

import json
import re
import tempfile
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np

from cdeeponet.conformal.calibrated import Calibrated
from cdeeponet.data.arrays import Array
from cdeeponet.data.evolution import DRIVING, STATE
from cdeeponet.data.query import SINGLE
from cdeeponet.errors import FileError
from cdeeponet.files.kinds import ONNX
from cdeeponet.files.variable import library
from cdeeponet.handover.module import BandModule
from cdeeponet.handover.tracing import graph_for_one_function
from cdeeponet.paths import PathLike, replacing
from cdeeponet.storage.model_file import load

ENDS = ["center", "lower", "upper"]
_RUNS = "functions"
_LIMITS = (
    "The promise is for inputs that are drawn like the calibration inputs. This file does not "
    "flag others, and an optimum that was searched for is no such input."
)


def export(calibrated: Calibrated, path: PathLike, alpha: float, delta: float | None) -> None:
    if Path(path).suffix.lower() != ".onnx":
        raise FileError(f"{path} must end in .onnx.")
    ONNX.require_replaceable(Path(path))
    onnx, runtime, _ = (library(name, "onnx") for name in ("onnx", "onnxruntime", "onnxscript"))
    module = BandModule(_on_the_cpu(calibrated), alpha, delta)
    names = dict(zip(module.shapes, _identifiers(list(module.shapes)), strict=True))
    one = graph_for_one_function(module)

    def in_the_runtime(inputs: dict[str, Any]) -> Any:
        plain = _for_any_batch(one, module, list(names.values()), np.zeros(1)).SerializeToString()
        session = runtime.InferenceSession(plain, providers=["CPUExecutionProvider"])
        return session.run(ENDS, {names[key]: own for key, own in inputs.items()})

    margin = module.margin_for(in_the_runtime, "In ONNX Runtime")
    model = _for_any_batch(one, module, list(names.values()), margin)
    model.producer_name, model.producer_version = "cdeeponet", version("cdeeponet")
    model.doc_string = f"{module.promise} {_LIMITS}"
    metadata = _metadata(module, names, delta) | {"margin": json.dumps(margin.tolist())}
    onnx.helper.set_model_props(model, metadata)
    with replacing(path) as scratch:
        scratch.write_bytes(model.SerializeToString())


def _on_the_cpu(calibrated: Calibrated) -> Calibrated:
    if all(str(getattr(own, "device", "cpu")) == "cpu" for own in calibrated.operator.components):
        return calibrated
    with tempfile.TemporaryDirectory() as folder:
        calibrated.save(path := Path(folder, "model.zarr.zip"))
        return load(path, device="cpu")


def _identifiers(keys: list[str]) -> list[str]:
    """Names that ONNX allows, and that differ from each other and from the outputs'."""
    found: list[str] = []
    for key in keys:
        name = re.sub(r"\W|^(?=\d)", "_", key, flags=re.ASCII)
        while name in (*found, *ENDS):
            name += "_"
        found.append(name)
    return found


def _for_any_batch(one: Any, module: BandModule, names: list[str], margin: Array) -> Any:
    """Around the model for one function, a loop over the rows. No band then depends on others."""
    from onnx import TensorProto, compose, helper, numpy_helper

    def declared(name: str, shape: tuple[int, ...]) -> Any:
        return helper.make_tensor_value_info(name, TensorProto.DOUBLE, [_RUNS, *shape])

    body = compose.add_prefix_graph(one.graph, "one/")
    found = ["center", "plain/lower", "plain/upper"]
    nodes = [
        helper.make_node("Scan", names, found, body=body, num_scan_inputs=len(names)),
        helper.make_node("Sub", [found[1], "plain/margin"], ["lower"]),
        helper.make_node("Add", [found[2], "plain/margin"], ["upper"]),
    ]
    graph = helper.make_graph(
        nodes,
        "band",
        list(map(declared, names, module.shapes.values())),
        [declared(name, module.band.center.shape[1:]) for name in ENDS],
        [numpy_helper.from_array(margin, "plain/margin")],
    )
    return helper.make_model(graph, opset_imports=one.opset_import, ir_version=one.ir_version)


def _described(module: BandModule, key: str) -> dict[str, Any]:
    """One input, by what the user's data called it."""
    schema = module.calibrated.schema
    in_the_file = schema.names.inputs if key == SINGLE else ()
    if schema.evolution and key in (DRIVING, STATE, SINGLE):
        in_the_file = schema.evolution.keys.get("driving" if key == DRIVING else "outputs", ())
    name = ",".join(in_the_file) or key
    by_column = schema.inputs[key].units if key in schema.inputs else {}
    units = {column or name: unit for column, unit in by_column.items()}  # "" is the whole array
    return {"name": name, "columns": module.columns.get(key, []), "units": units}


def _metadata(module: BandModule, names: dict[str, str], delta: float | None) -> dict[str, str]:
    band = module.band
    inputs = {name: _described(module, key) for key, name in names.items()}
    outputs = {"name": band.names.outputs, "channels": band.names.channels}
    places = band.domain.axes or band.domain.points[0].T
    coords = {"names": band.names.coords, "grid": band.domain.axes is not None}
    coords["values"] = [own.tolist() for own in places] if band.domain.shape else []
    described = {"inputs": inputs, "outputs": outputs, "units": band.names.units, "coords": coords}
    found = {key: json.dumps(value) for key, value in described.items()}
    levels = {"alpha": str(band.alpha)} | ({} if delta is None else {"delta": str(delta)})
    return {"promise": band.promise, "limits": _LIMITS} | levels | found
