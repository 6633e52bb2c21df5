"""The steps that a band takes for one function, as an ONNX graph."""

import logging
import warnings
from typing import Any

import numpy as np
import torch
from torch import Tensor, fx
from torch.fx.experimental.const_fold import split_const_subgraphs
from torch.fx.experimental.proxy_tensor import make_fx

from cdeeponet.errors import GuaranteeError
from cdeeponet.handover.fourier import FourierByMatrices
from cdeeponet.handover.module import BandModule
from cdeeponet.handover.rewrites import REWRITES
from cdeeponet.networks.torch_state import plain_torch

_OPSET = 20


def graph_for_one_function(module: BandModule) -> Any:
    """An `onnx.ModelProto` whose inputs and outputs have no axis of functions."""
    example = tuple(torch.from_numpy(own[0, ...]) for own in module.examples.named.values())

    def band(*inputs: Tensor) -> tuple[Tensor, ...]:
        named = {key: own[None] for key, own in zip(module.shapes, inputs, strict=True)}
        with FourierByMatrices():
            return tuple(end[0] for end in module.ends(named))

    with plain_torch(torch.device("cpu")), warnings.catch_warnings(action="ignore"):
        band(*example)  # after which the networks have kept what depends only on the grid
        traced = make_fx(band, _error_on_data_dependent_ops=False)(*example)
        traced = make_fx(torch.func.functionalize(_without_decisions(traced)))(*example)
        folded = _with_constants_folded(traced)
        rewritten = _with_constants_folded(make_fx(folded, REWRITES)(*example))
        program = _exported(rewritten, example)
    model = program.model_proto
    for node in model.graph.node:
        del node.metadata_props[:]  # which hold the paths of source files
    _keep_factors_near_one(model.graph)
    return model


def _exported(traced: fx.GraphModule, example: tuple[Tensor, ...]) -> Any:
    logger = logging.getLogger("torch.onnx")  # which speaks of packages that play no part
    level = logger.level
    logger.setLevel(logging.ERROR)
    try:
        return torch.onnx.export(
            traced.eval(), example, opset_version=_OPSET, verbose=False, optimize=False
        )
    except torch.onnx.OnnxExporterError as error:
        cause = str(error.__cause__ or error).strip().partition("\n")[0]
        raise GuaranteeError(f"This model takes a step that ONNX lacks: {cause}") from error
    finally:
        logger.setLevel(level)


def _keep_factors_near_one(graph: Any) -> None:
    """ONNX Runtime drops a factor that is 1 in single precision, on which a predictive variance
    can rest. So it is doubled, and the product is halved."""
    from onnx import helper, numpy_helper

    constants = {own.name: numpy_helper.to_array(own) for own in graph.initializer}
    near_one = {
        name: value
        for name, value in constants.items()
        if value.size == 1 and 0 < abs(value.item() - 1) < 1e-6
    }
    for place, node in reversed(list(enumerate(graph.node))):
        factors = [name for name in node.input if name in near_one]
        if node.op_type == "Mul" and factors:
            product, factor = node.output[0], near_one[factors[0]]
            doubled, twice, half = (f"{product}/{own}" for own in ("doubled", "twice", "half"))
            graph.initializer.append(numpy_helper.from_array(np.array(2 * factor), twice))
            graph.initializer.append(numpy_helper.from_array(np.full_like(factor, 0.5), half))
            node.input[list(node.input).index(factors[0])], node.output[0] = twice, doubled
            graph.node.insert(place + 1, helper.make_node("Mul", [doubled, half], [product]))
    used = {name for node in graph.node for name in node.input}
    for place in reversed(range(len(graph.initializer))):
        if graph.initializer[place].name not in used:
            del graph.initializer[place]


def _without_decisions(traced: fx.GraphModule) -> fx.GraphModule:
    """Without the steps that read a value into Python. Refuses any that depend on the inputs,
    since the graph holds only the branch that the example took."""
    varying: set[fx.Node] = set()
    for node in traced.graph.nodes:
        if node.op == "placeholder" or varying.intersection(node.all_input_nodes):
            varying.add(node)
            if torch.Tag.data_dependent_output in getattr(node.target, "tags", ()):
                raise GuaranteeError(
                    "This model branches on the values of its inputs, which a graph cannot follow."
                )
    traced.graph.eliminate_dead_code()
    traced.recompile()
    return traced


def _with_constants_folded(traced: fx.GraphModule) -> fx.GraphModule:
    """What does not depend on the inputs is computed here, once and by torch."""
    traced.graph.eliminate_dead_code()
    folded = split_const_subgraphs(traced)
    folded.run_folding()
    return folded
