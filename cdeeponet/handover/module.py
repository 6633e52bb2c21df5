"""A calibrated model as a differentiable torch module."""

import warnings
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from cdeeponet.conformal.band import Band
from cdeeponet.conformal.calibrated import Calibrated
from cdeeponet.conformal.online import Online
from cdeeponet.conformal.rule import Request
from cdeeponet.conformal.shift import Shifted
from cdeeponet.conformal.witness import TOLERANCE
from cdeeponet.data.blocks import MEDIUM, row_blocks
from cdeeponet.data.labelled import Labelled
from cdeeponet.data.query import SINGLE, Query
from cdeeponet.data.splitting import fixed_rng
from cdeeponet.errors import CdeeponetError, CdeeponetWarning, DataError, GuaranteeError
from cdeeponet.networks.tensor_operator import TensorOperator
from cdeeponet.networks.torch_state import plain_torch
from cdeeponet.operators.operator import Tensors

_FEWEST_EXAMPLES, _MOST_EXAMPLES, _VALUES = 4, 32, 2**15
_MOST_ROUNDING = 0.05


class BandModule(nn.Module):
    """From inputs to `(center, lower, upper)`, as float64 tensors shaped like a band's arrays.

    It takes a tensor with a row for each function, or for several inputs a dict of those. Columns
    go by position, in the order of `columns`. It has no parameters, and computes where the model
    does. It does not flag unfamiliar inputs, and its promise is for inputs that are drawn like the
    calibration inputs, which an optimum that was searched for is not.

    Attributes:
        shapes: Of each input of one function, by name.
        columns: For each input that came from a table. A category has one of 0 or 1 for each of
            its values, called `name=value`.
        promise: As that of a band.
    """

    def __init__(self, calibrated: Calibrated, alpha: float, delta: float | None) -> None:
        super().__init__()
        _require_self_contained(calibrated)
        self.calibrated, self.shapes = calibrated, dict(calibrated.schema.shapes)
        self.columns = {
            key: [
                own
                for name in labels.columns
                for own in [f"{name}={text}" for text in labels.categories.get(name, ())] or [name]
            ]
            for key, labels in calibrated.schema.inputs.items()
            if labels.columns
        }
        self.examples = _examples(calibrated)
        self._request = Request(self.examples.take(slice(1)), alpha, delta)
        self.band = _band_of(calibrated, self.examples, alpha, delta)
        self.promise = self.band.promise
        self._banded = calibrated.reach(self._request).banded
        devices = (
            own.device for own in calibrated.operator.components if isinstance(own, TensorOperator)
        )
        self._device = next(devices, torch.device("cpu"))
        self.require_same_band(lambda inputs: self(_as_tensors(inputs)), "In torch")

    def forward(self, inputs: Tensor | Mapping[str, Tensor]) -> tuple[Tensor, ...]:
        named = self._checked(inputs if isinstance(inputs, Mapping) else {SINGLE: inputs})
        count, device = next((len(own), own.device) for own in named.values())
        found = []
        with plain_torch(self._device, torch.is_grad_enabled(), for_a_band=True):
            for rows in row_blocks(count, max(self.band.center[0].size, 512), MEDIUM // 2):
                part = {
                    key: own[rows].to("cpu", torch.float64, copy=True) for key, own in named.items()
                }
                found.append(self.ends(part))
            return tuple(torch.cat(parts).to(device) for parts in zip(*found, strict=True))

    def ends(self, inputs: Tensors) -> tuple[Tensor, ...]:
        """`forward` without its checks, for float64 tensors on the CPU."""
        model, scorer = self.calibrated, self.calibrated.scorer
        ends = model.rule.on_tensors(model.operator, scorer, self._request, inputs)
        center, lower, upper = map(torch.as_tensor, scorer.without_diverged(ends))
        if self._banded is not None and not scorer.functional:
            banded = torch.from_numpy(np.array(self._banded))
            lower, upper = lower.where(banded, -torch.inf), upper.where(banded, torch.inf)
        clipped: Any = map(scorer.clipped, (center, lower, upper))  # type: ignore[arg-type]
        return tuple(end.reshape(-1, *self.band.center.shape[1:]) for end in clipped)

    def require_same_band(self, ends_of: Callable[[Tensors], Any], where: str) -> None:
        """Raises `GuaranteeError` unless it gives the band of `predict` for the examples."""
        try:
            with torch.no_grad():
                found = [np.asarray(own) for own in ends_of(self.examples.named)]
        except CdeeponetError:
            raise
        except Exception as error:
            reason = str(error).strip().partition("\n")[0]
            raise GuaranteeError(f"{where}, this model cannot be run: {reason}") from error
        if (distance := _distance(self.band, found)) <= TOLERANCE:
            return
        if distance > TOLERANCE + 2 * self._rounding_of_predict():
            raise GuaranteeError(
                f"{where}, the band would differ from that of predict by {distance:.1%} of its "
                "width, and so would not keep its promise."
            )

    def _rounding_of_predict(self) -> float:
        """How far its own band moves with the batch. That shows where a closed form is so exact
        that its errors are partly those of rounding."""
        alpha, delta = self._request.alpha, self._request.delta
        rows = (self.examples.take(slice(row, row + 1)) for row in range(len(self.examples)))
        bands = [_band_of(self.calibrated, row, alpha, delta) for row in rows]
        ends = np.concatenate([[own.center, own.lower, own.upper] for own in bands], axis=1)
        return min(_distance(self.band, list(ends)), _MOST_ROUNDING)

    def _checked(self, inputs: Mapping[str, Tensor]) -> Mapping[str, Tensor]:
        if not all(isinstance(own, Tensor) for own in inputs.values()):
            raise DataError("This module takes tensors. For arrays and tables, use predict.")
        shapes = {key: tuple(own.shape) for key, own in inputs.items()}
        counts = {shape[:1] for shape in shapes.values()}
        if (
            {key: own[1:] for key, own in shapes.items()} != self.shapes
            or len(counts - {(), (0,)}) != len(counts)
            or len(counts) > 1
        ):
            raise DataError(
                f"Got the shapes {shapes}, but each input needs a row for each function, and then "
                f"the shape {self.shapes}."
            )
        return inputs

    def extra_repr(self) -> str:
        return self.promise


def _require_self_contained(calibrated: Calibrated) -> None:
    """Whether the inputs alone decide the band."""
    schema, rule = calibrated.schema, calibrated.rule
    reasons = {
        "it has no fixed grid or mesh, so each request for points must be judged": not schema.grid,
        "its threshold depends on each function's group": rule.grouped,
        "its threshold depends on each function's weight under a shift": isinstance(rule, Shifted),
        "its promise rests on further updates": isinstance(rule, Online),
        "it could not tell a functional of a diverged rollout": schema.evolution
        and calibrated.scorer.functional,
    }
    for reason in filter(reasons.get, reasons):
        raise GuaranteeError(f"This model cannot keep its promise outside cdeeponet: {reason}.")


def _examples(calibrated: Calibrated) -> Query:
    """Calibration inputs where the model has kept some, and else made-up ones like them."""
    schema, witness = calibrated.schema, calibrated.witnesses[0]
    assert schema.grid is not None
    count = int(np.clip(_VALUES // np.prod(schema.output_shape), _FEWEST_EXAMPLES, _MOST_EXAMPLES))
    if witness:
        named = witness.query.take(slice(count)).named
    else:
        named = calibrated.novelty.sketch.drawn(count, fixed_rng("examples"))
    inputs = {key: Labelled(np.array(own, dtype=np.float64)) for key, own in named.items()}
    query = Query.of(inputs.get(SINGLE, inputs), schema.grid, schema.precise)
    return query.with_labels(schema.inputs)


def _band_of(calibrated: Calibrated, examples: Query, alpha: float, delta: float | None) -> Band:
    """Raises `GuaranteeError`, with the reason, if it is infinite throughout."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", CdeeponetWarning)
        band = calibrated.band_for(Request(examples, alpha, delta))
    reasons = [str(own.message) for own in caught if "infinite" in str(own.message)]
    if reasons and (not np.isfinite(band.width).any() or "alpha" in reasons[0]):
        raise GuaranteeError(reasons[0])
    return band


def _as_tensors(inputs: Tensors) -> Tensors:
    return {key: torch.from_numpy(own) for key, own in inputs.items()}


def _distance(band: Band, found: list[Any]) -> float:
    """The mean distance between the arrays as a share of the width, in the worst channel."""
    expected, is_finite = np.stack([band.center, band.lower, band.upper]), np.isfinite(band.width)
    if np.shape(found) != expected.shape or (np.isfinite(found) != np.isfinite(expected)).any():
        return np.inf
    with np.errstate(invalid="ignore"):
        gaps = (np.abs(found - expected) - 1e-12 * np.abs(expected)).clip(0).max(axis=0)
    gaps, widths = (
        np.where(is_finite, own, 0).reshape(-1, band.channels).sum(axis=0)
        for own in (gaps, band.width)
    )
    return float(np.max(gaps / (widths + 1e-300)))
