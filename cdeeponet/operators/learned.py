"""A trained network as an operator."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from cdeeponet import registry
from cdeeponet.data.arrays import Array, chunks, require_finite
from cdeeponet.data.query import Query
from cdeeponet.errors import PluginError
from cdeeponet.interfaces.head import UncertaintyHead
from cdeeponet.interfaces.model import Facts, OperatorModel
from cdeeponet.operators.batch import Batch
from cdeeponet.operators.devices import choose_device
from cdeeponet.operators.frame import Frame
from cdeeponet.operators.operator import Operator
from cdeeponet.operators.prediction import Prediction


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

    def __post_init__(self) -> None:
        # As they come back from a file, since the layout in memory changes how sums round.
        self.facts = {name: fact.contiguous() for name, fact in self.facts.items()}
        # Members share no trunk between blocks, so they take more functions at once.
        self.block = Operator.block * (1 if self.device.type == "cpu" and self._members == 1 else 8)

    @property
    def natural_score(self) -> str:
        return self.head.score

    @property
    def components(self) -> list[Operator]:
        return [self, *(self.base.components if self.base else [])]

    def new_network(self, dtype: torch.dtype = torch.float32) -> nn.Module:
        """An untrained network, from torch's random state."""
        example = self._encoded(self.frame.example())
        facts = dict(self.facts)
        return self.model.build(example, facts, self.head.slots).to(self.device, dtype)

    def with_members(self, networks: list[dict[str, Tensor]]) -> "Learned":
        """The same operator with these `state_dict`s as its members."""
        weights = {key: torch.stack([n[key] for n in networks]).cpu() for key in networks[0]}
        return replace(self, weights=weights)

    def ready(self, batch: Batch, dtype: torch.dtype = torch.float32) -> Batch:
        """A batch of the frame, as the network takes it."""
        return self._encoded(batch).to(self.device, dtype)

    def base_prediction(self, query: Query) -> Prediction | None:
        return self.base.predict(query, clues=True) if self.base else None

    @torch.no_grad()
    def predict(self, query: Query, clues: bool = False) -> Prediction:
        self.frame.check(query)
        whole: dict[str, Array] = {}
        cost = query.domain.size * self.frame.channels + len(self.frame.inputs.scale)
        blocks = chunks(len(query), cost, self.block)
        for rows, part in zip(blocks, query.pieces(blocks), strict=True):
            base = self.base_prediction(part)
            batch = self.ready(self.frame.batch(part, base), torch.float64)
            for block in self._blocks(batch):
                for name, values in self._answer(batch.take(*block), clues).items():
                    if name not in whole:
                        whole[name] = np.empty((len(query), batch.size, *values.shape[2:]))
                    whole[name][rows][block] = values.cpu().numpy()
            for name in whole.keys() - {"clues"}:
                whole[name][rows] *= self.frame.targets.scale
            whole["center"][rows] += self.frame.targets.shift if base is None else base.center
        for array in whole.values():
            require_finite(array, "The prediction", hint="Is that input far out of range?")
        return Prediction(**whole).floored()

    def _blocks(self, batch: Batch) -> Iterator[tuple[slice, slice]]:
        """Functions by points, so that memory does not grow with members times test size."""
        whole = not self.model.training.points
        if self.device.type != "cpu":
            values = 2**18
        elif self.model.by_gradient and (whole or self.base):
            values = 2**12 if whole else 2**13  # with layers at every value, which fit the cache
        else:
            values = 2**15
        values = min(values, 2**22 // self._members, 2**18 if batch.points.index is None else 2**12)
        width = batch.size if whole else min(batch.size, 512 // min(self._members, 8), values)
        rows = chunks(len(batch), max(width * batch.channels, 16), values)
        return ((part, columns) for columns in chunks(batch.size, 1, width) for part in rows)

    def _answer(self, batch: Batch, clues: bool) -> dict[str, Tensor]:
        own = self._network.clues(batch) if clues and hasattr(self._network, "clues") else None  # type: ignore[operator]
        output, own = own if isinstance(own, tuple) else (None, own)
        read = self.head.read(self._forward(batch, output))
        answer = dict(zip(("center", "below", "above"), read, strict=False))
        found = [] if batch.base is None or not clues else [batch.base[..., 1:]]
        if found := found + [own] * (own is not None):
            answer["clues"] = torch.cat(found, dim=-1)
        return answer

    def _forward(self, batch: Batch, first: Tensor | None) -> Tensor:
        """Every member in one pass: `(M, N, P, C, slots)`."""
        if self._members == 1:
            output = (self._network(batch) if first is None else first)[None]
        else:
            call = partial(torch.func.functional_call, self._network, args=(batch,))
            output = torch.vmap(call)(self._double_weights)
        self.require_shape(output[0], batch)
        return output

    def require_shape(self, output: Tensor, batch: Batch) -> None:
        if output.shape != (expected := (len(batch), batch.size, batch.channels, self.head.slots)):
            raise PluginError(
                f"The model {registry.name_of(self.model)} returned shape "
                f"{tuple(output.shape)}, but (N, P, C, slots) is {expected}."
            )

    def _encoded(self, batch: Batch) -> Batch:
        return replace(batch, inputs=self.model.encode(self.facts, batch.inputs))

    @cached_property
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
            network = self.new_network(torch.float64).eval()
        network.load_state_dict({key: value[0] for key, value in self._double_weights.items()})
        for module in network.modules():
            if getattr(module, "fixed", None) is False:
                vars(module)["fixed"] = self._members == 1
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
