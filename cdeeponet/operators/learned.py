"""A trained network as an operator."""

import copy
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from cdeeponet import registry
from cdeeponet.data.arrays import Array, chunks, require_finite
from cdeeponet.data.dataset import OperatorData
from cdeeponet.data.query import Query
from cdeeponet.errors import PluginError
from cdeeponet.interfaces.head import UncertaintyHead
from cdeeponet.interfaces.model import Facts, OperatorModel
from cdeeponet.operators.batch import Batch
from cdeeponet.operators.devices import choose_device
from cdeeponet.operators.frame import Frame
from cdeeponet.operators.operator import Operator
from cdeeponet.operators.prediction import Prediction

_VALUES_AT_ONCE = 2**15


@dataclass(eq=False, repr=False)
class Learned(Operator):
    """A network, added to a frozen base if there is one.

    It predicts in float64 whatever it was trained in, so that a function's band does not depend
    on the device or on the batch it arrives in.
    """

    model: OperatorModel
    head: UncertaintyHead
    frame: Frame
    facts: Facts
    base: Operator | None
    device: torch.device
    weights: dict[str, Tensor] = field(default_factory=dict)
    """The network's state, with a leading axis of members."""

    @property
    def natural_score(self) -> str:
        return self.head.score

    def new_network(self) -> nn.Module:
        """An untrained network, from torch's random state."""
        example = self._encoded(self.frame.example())
        facts = copy.deepcopy(self.facts)
        return self.model.build(example, facts, self.head.slots).to(self.device, torch.float32)

    def with_members(self, networks: list[dict[str, Tensor]]) -> "Learned":
        """The same operator with these `state_dict`s as its members."""
        weights = {key: torch.stack([n[key] for n in networks]).cpu() for key in networks[0]}
        return replace(self, weights=weights)

    def tensors(self, data: OperatorData, base: Prediction | None = None) -> Batch:
        """Functions as the network trains on them. `base` replaces the base's prediction."""
        batch = self.frame.labelled(data, base or self._base_prediction(data.query))
        return self._encoded(batch).to(self.device, torch.float32)

    @torch.no_grad()
    def predict(self, query: Query, clues: bool = False) -> Prediction:
        self.frame.check(query)
        cost = self._members * query.domain.size * self.frame.channels + len(
            self.frame.inputs.scale
        )
        whole: dict[str, Array] = {}
        for rows in chunks(len(query), cost, 8 * _VALUES_AT_ONCE):
            for name, part in vars(self._predict_chunk(query.take(rows), clues)).items():
                if part is not None:
                    if name not in whole:
                        whole[name] = np.empty((len(query), *part.shape[1:]))
                    whole[name][rows] = part
        for part in whole.values():
            require_finite(
                part, "The prediction", hint="The input is too far from the training data."
            )
        return Prediction(**whole)

    def _predict_chunk(self, query: Query, clues: bool) -> Prediction:
        base = self._base_prediction(query)
        batch = self._encoded(self.frame.batch(query, base)).to(self.device, torch.float64)
        center, *spreads = (part.cpu().numpy() for part in self.head.read(self._forward(batch)))
        scale = self.frame.targets.scale
        center = center * scale + (self.frame.targets.shift if base is None else base.center)
        below, above = [side * scale for side in spreads] or (None, None)
        found = None
        if clues and hasattr(self._network, "clues"):
            found = self._network.clues(batch).cpu().numpy()  # type: ignore[operator]
        return Prediction(center, below, above, found).floored()

    def _forward(self, batch: Batch) -> Tensor:
        """Every member in one pass: `(M, N, P, C, slots)`."""
        if self._members == 1:
            output = self._network(batch)[None]
        else:
            network = self._network
            one = lambda weights: torch.func.functional_call(network, weights, (batch,))  # noqa: E731
            output = torch.vmap(one)(self._double_weights)
        expected = (len(batch), batch.size, batch.channels, self.head.slots)
        if output.shape[1:] != expected:
            raise PluginError(
                f"The model {registry.name_of(self.model)} returned shape "
                f"{tuple(output.shape[1:])}, but (N, P, C, slots) is {expected}."
            )
        return output

    def _base_prediction(self, query: Query) -> Prediction | None:
        return self.base.predict(query, clues=True) if self.base else None

    def _encoded(self, batch: Batch) -> Batch:
        return replace(batch, inputs=self.model.encode(self.facts, batch.inputs))

    @property
    def _members(self) -> int:
        return max(map(len, self.weights.values()), default=1)

    @cached_property
    def _double_weights(self) -> dict[str, Tensor]:
        return {
            key: value.to(self.device, torch.float64 if value.is_floating_point() else None)
            for key, value in self.weights.items()
        }

    @cached_property
    def _network(self) -> nn.Module:
        with torch.random.fork_rng(devices=[]):
            network = self.new_network().double().eval()
        network.load_state_dict({key: value[0] for key, value in self._double_weights.items()})
        return network

    def state(self) -> dict[str, Any]:
        return {
            "kind": "learned",
            "model": registry.record(self.model),
            "head": registry.record(self.head),
            "frame": self.frame.state(),
            "facts": {key: value.numpy() for key, value in self.facts.items()},
            "weights": {key: value.numpy() for key, value in self.weights.items()},
            "base": self.base and self.base.state(),
        }

    @classmethod
    def restore(cls, state: dict[str, Any], base: Operator | None, device: str | None) -> "Learned":
        return cls(
            registry.restore(OperatorModel, state["model"]),
            registry.restore(UncertaintyHead, state["head"]),
            Frame.restore(state["frame"]),
            {key: torch.from_numpy(value) for key, value in state["facts"].items()},
            base,
            choose_device(device),
            {key: torch.from_numpy(value) for key, value in state["weights"].items()},
        )
