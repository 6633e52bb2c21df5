"""A trained network as an operator."""

import copy
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor, nn

from cdeeponet import registry
from cdeeponet.data.arrays import Array
from cdeeponet.data.blocks import CACHE, LARGE, MEDIUM, row_blocks
from cdeeponet.data.query import Query
from cdeeponet.errors import DataError, PluginError
from cdeeponet.interfaces.batch import Batch, Points
from cdeeponet.interfaces.head import UncertaintyHead
from cdeeponet.interfaces.model import Facts, OperatorModel
from cdeeponet.networks.allocation import BoundedAllocation
from cdeeponet.networks.network import Network
from cdeeponet.networks.normaliser import Normaliser
from cdeeponet.networks.tensor_operator import Answer, Piece, TensorOperator
from cdeeponet.networks.torch_state import choose_device, plain_torch, seeded
from cdeeponet.networks.weights import Weights, in_precision, load_weights, move_network
from cdeeponet.operators.operator import Operator
from cdeeponet.operators.prediction import Prediction

_POINTS_IN_A_PIECE = 512


@dataclass(frozen=True, eq=False)
class Behaviour:
    """What the core found out about a network by trying it, before training."""

    across_points: bool = False
    """Whether its value at a point depends on the other points, so that it must get them all."""
    only_at: Array | None = None
    """The training points, if it ignores coordinates and so predicts nowhere else."""
    double: bool = True
    """Whether it runs in float64, where a band does not depend on the device or the batch."""
    rounding: Array | None = None
    """Where float32 was chosen for its speed: `(C,)`, how far that may move the centre."""

    @property
    def dtype(self) -> torch.dtype:
        return torch.float64 if self.double else torch.float32

    def state(self) -> dict[str, Any]:
        return {
            "across_points": self.across_points,
            "only_at": self.only_at,
            "double": self.double,
            "rounding": self.rounding,
        }

    @classmethod
    def restore(cls, state: dict[str, Any]) -> "Behaviour":
        return cls(state["across_points"], state["only_at"], state["double"], state["rounding"])


class NetworkOperator(TensorOperator):
    """The module that a model builds, with the weights of one or more members, read by a head."""

    def __init__(
        self,
        model: OperatorModel,
        head: UncertaintyHead,
        normaliser: Normaliser,
        facts: Facts,
        base: Operator | None,
        device: torch.device,
    ) -> None:
        super().__init__(normaliser, base, device)
        self.model, self.head, self.behaviour = model, head, Behaviour()
        # Laid out as they come back from a file, since the layout changes how sums round.
        self.facts = {name: fact.contiguous() for name, fact in facts.items()}
        self.weights: Weights = {}
        """The network's state on the CPU, with a leading axis of members."""
        self.members = 1
        self._vectorised = True

    def with_members(self, members: Sequence[Weights], head: UncertaintyHead | None = None) -> Self:
        """A copy with these weights, one set for each member, and optionally another head."""
        stacked = {key: torch.stack([own[key].cpu() for own in members]) for key in members[0]}
        changed = copy.copy(self)
        changed.head = head or self.head
        changed._set_weights(stacked)
        return changed

    def with_behaviour(self, behaviour: Behaviour) -> Self:
        """A copy that computes as this says."""
        changed = copy.copy(self)
        changed.behaviour = behaviour
        if behaviour.dtype != self.behaviour.dtype:
            changed._set_weights(self.weights)
        return changed

    @property
    def rounding(self) -> Array | None:
        found = [own for own in (self.behaviour.rounding, super().rounding) if own is not None]
        return np.sum(found, axis=0) if found else None

    def member(self, number: int) -> Weights:
        """The weights of one member, on the device."""
        return {key: values[number].to(self.device) for key, values in self.weights.items()}

    def new_network(self, seed: int = 0, dtype: torch.dtype = torch.float32) -> nn.Module:
        """An untrained network on the device."""
        example = self.normaliser.example()
        example = replace(example, inputs=self.model.encode(self.facts, example.inputs))
        with seeded(seed):
            network = self.model.build(example, dict(self.facts), self.head.slots)
            if not isinstance(network, nn.Module):
                raise PluginError(
                    f"{type(self.model).__name__}.build must give a torch module; got "
                    f"{type(network).__name__}. A model of another kind supplies `fit`."
                )
            if any(map(nn.parameter.is_lazy, network.parameters())):  # which a first call sizes
                network.eval()(example.to(torch.device("cpu"), torch.get_default_dtype()))
        return move_network(network, self.device, dtype)

    def encoded(self, batch: Batch, dtype: torch.dtype | None = None) -> Batch:
        distinct = self.model.encode_points(self.facts, batch.points)
        points = Points(distinct, batch.points.index, batch.points.present)
        batch = replace(batch, inputs=self.model.encode(self.facts, batch.inputs), points=points)
        return batch.to(self.device, dtype or self.behaviour.dtype)

    def require_shape(self, output: Tensor, batch: Batch) -> None:
        """Raises `PluginError` unless the network's output has the shape that the head needs."""
        if output.shape != (expected := (len(batch), batch.size, batch.channels, self.head.slots)):
            raise PluginError(
                f"The model {registry.name_of(self.model)} returned shape "
                f"{tuple(output.shape)}, but (N, P, C, slots) is {expected}."
            )

    @property
    def natural_score(self) -> str:
        return self.head.score

    @property
    def plugins(self) -> Sequence[Any]:
        return [self, self.model, self.head]

    @property
    def looks_across_points(self) -> bool:
        return self.behaviour.across_points or super().looks_across_points

    def pieces(self, batch: Batch) -> Iterator[Piece]:
        """So that memory does not grow with the number of members times that of functions."""
        present = batch.points.present
        if self.behaviour.across_points and present is not None:
            # Without the padding, whose length must not change what is pooled.
            for row in range(len(batch)):
                yield slice(row, row + 1), present[row].nonzero()[:, 0]
            return
        whole = self.behaviour.across_points or self.model.training.points is None
        values = self._values_in_a_piece(batch, whole)
        width = batch.size
        if self.model.reads_meshes:  # whose points are all apart, so that no trunk is shared
            width = min(width, values)
        elif not whole:
            width = min(width, _POINTS_IN_A_PIECE // min(self.members, 8), values)
        for points in row_blocks(batch.size, 1, width):
            for functions in row_blocks(len(batch), max(width * batch.channels, 16), values):
                yield functions, points

    def _values_in_a_piece(self, batch: Batch, whole: bool) -> int:
        # A network with layers at every value holds many numbers for each, and so takes fewer.
        own = self._network.values_in_a_piece if isinstance(self._network, Network) else None
        if own and self.device.type == "cpu":
            values = own
        elif batch.points.index is not None:
            values = CACHE // 8
        elif self.device.type != "cpu":
            values = MEDIUM
        elif whole:
            values = CACHE // 8
        elif self.base is not None:
            values = CACHE // 4
        else:
            values = CACHE
        return min(values, 2 * LARGE // self.members)

    def answer(self, batch: Batch, features: bool) -> Answer:
        network, output, error_features = self._network, None, None
        if features and isinstance(network, Network):
            output, error_features = network.forward_with_features(batch)
        if self.members > 1:
            outputs = self._every_member(batch)
        else:
            outputs = (network(batch) if output is None else output)[None]
        self.require_shape(outputs[0], batch)
        read = self.head.read(outputs.double() if self.behaviour.rounding is None else outputs)
        return Answer(*read)._replace(error_features=error_features)

    def _every_member(self, batch: Batch) -> Tensor:
        """`(M, N, P, C, slots)`, in one pass where torch can vectorise the network."""
        call = partial(torch.func.functional_call, self._network, args=(batch,), tie_weights=False)
        weights = self._weights_on_device
        if self._vectorised:
            try:
                return torch.vmap(call)(weights)
            except RuntimeError:  # as for a network that writes into a tensor of its own
                self._vectorised = False
        members = ({key: own[m] for key, own in weights.items()} for m in range(self.members))
        return torch.stack([call(member) for member in members])

    def _predict(self, query: Query, features: bool, only: Tensor | None = None) -> Prediction:
        if self.model.reads_meshes and not query.domain.meshes:
            raise DataError("This model takes a mesh for each run: pass a list of them as coords.")
        if self.behaviour.only_at is not None:
            query.require_points(self.behaviour.only_at)
        return super()._predict(query, features, only)

    def _set_weights(self, weights: Weights) -> None:
        self.weights = weights
        self.members = max(map(len, weights.values()), default=1)
        if self.members > 1:  # which share no trunk between blocks, so larger ones pay
            self.block_size = 8 * MEDIUM
        network = self.new_network(dtype=self.behaviour.dtype).eval().requires_grad_(False)
        load_weights(network, self.member(0))
        if self.members == 1:
            for module in network.modules():
                if isinstance(module, Network):
                    module.on_final_weights()
        self._network = network
        self.__dict__.pop("_weights_on_device", None)

    @cached_property
    def _weights_on_device(self) -> Weights:
        dtype = self.behaviour.dtype
        return {key: in_precision(own, self.device, dtype) for key, own in self.weights.items()}

    def state(self) -> dict[str, Any]:
        return {
            "model": self._record_model(),
            "head": registry.record(self.head),
            "normaliser": self.normaliser.state(),
            "behaviour": self.behaviour.state(),
            "facts": {key: value.numpy() for key, value in self.facts.items()},
            "weights": {key: value.numpy() for key, value in self.weights.items()},
        }

    @classmethod
    def restore(cls, state: dict[str, Any], parts: list[Operator], device: str | None) -> Self:
        stored_values = sum(v.size for v in (*state["facts"].values(), *state["weights"].values()))
        with plain_torch(chosen := choose_device(device)):
            operator = cls(
                cls._restore_model(state["model"]),
                registry.restore(UncertaintyHead, state["head"]),
                Normaliser.restore(state["normaliser"]),
                {key: torch.from_numpy(value) for key, value in state["facts"].items()},
                parts[0] if parts else None,
                chosen,
            )
            operator.behaviour = Behaviour.restore(state["behaviour"])
            weights = {key: torch.from_numpy(value) for key, value in state["weights"].items()}
            with BoundedAllocation(stored_values):
                operator._set_weights(weights)
        return operator

    def _record_model(self) -> dict[str, Any]:
        return registry.record(self.model)

    @classmethod
    def _restore_model(cls, stored: dict[str, Any]) -> OperatorModel:
        return registry.restore(OperatorModel, stored)
