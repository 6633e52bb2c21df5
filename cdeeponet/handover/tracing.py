"""The steps that a band takes for one function, as an ONNX graph."""

import logging
import warnings
from typing import Any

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
        logger = logging.getLogger("torch.onnx")  # which speaks of packages that play no part
        level = logger.level
        logger.setLevel(logging.ERROR)
        try:
            program = torch.onnx.export(
                rewritten.eval(),
                example,
                opset_version=_OPSET,
                dynamo=True,
                verbose=False,
                optimize=False,
            )
        except torch.onnx.OnnxExporterError as error:
            cause = str(error.__cause__ or error).strip().partition("\n")[0]
            raise GuaranteeError(f"This model takes a step that ONNX lacks: {cause}") from error
        finally:
            logger.setLevel(level)
    assert program is not None
    model = program.model_proto
    for node in model.graph.node:
        del node.metadata_props[:]  # which hold the paths of source files
    return model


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
