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
from cdeeponet.data.arrays import Array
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
        self._margin = np.zeros(1)
        self._margin = self.margin_for(lambda inputs: self(_as_tensors(inputs)), "In torch")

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
            center, lower, upper = map(torch.cat, zip(*found, strict=True))
            margin = torch.from_numpy(self._margin)
            return tuple(end.to(device) for end in (center, lower - margin, upper + margin))

    def ends(self, inputs: Tensors) -> tuple[Tensor, ...]:
        """`forward` without its checks and its margin, for float64 tensors on the CPU."""
        model, scorer = self.calibrated, self.calibrated.scorer
        ends = model.rule.on_tensors(model.operator, scorer, self._request, inputs)
        center, lower, upper = map(torch.as_tensor, scorer.without_diverged(ends))
        if self._banded is not None and not scorer.functional:
            banded = torch.from_numpy(np.array(self._banded))
            lower, upper = lower.where(banded, -torch.inf), upper.where(banded, torch.inf)
        clipped: Any = map(scorer.clipped, (center, lower, upper))  # type: ignore[arg-type]
        # 0, but NaN for an input that is not finite, which a network might turn into a number.
        zeros = ((0 * own).reshape(len(own), -1).sum(dim=1) for own in inputs.values())
        zero_or_nan = sum(own[:, None, None] for own in zeros)
        return tuple(
            (end + zero_or_nan).reshape(-1, *self.band.center.shape[1:]) for end in clipped
        )

    def margin_for(self, ends_of: Callable[[Tensors], Any], where: str) -> Array:
        """For each channel: by how much these ends must be widened to keep the promise.

        That is 0 unless a closed form is so exact that rounding is a part of its error. Raises
        `GuaranteeError` unless they are otherwise those of `predict`, for the examples' arrays.
        """
        try:
            with torch.no_grad():
                found = [np.asarray(own) for own in ends_of(self.examples.named)]
        except CdeeponetError:
            raise
        except Exception as error:
            reason = str(error).strip().partition("\n")[0]
            raise GuaranteeError(f"{where}, this model cannot be run: {reason}") from error
        gaps, widths = _gaps_and_widths(self.band, found)
        if (gaps > _MOST_ROUNDING * widths).any():
            raise GuaranteeError(
                f"{where}, the band would differ from that of predict by more than "
                f"{_MOST_ROUNDING:.0%} of its width, and so would not keep its promise."
            )
        return np.where(gaps > TOLERANCE * widths, 2 * gaps, 0.0)

    def _checked(self, inputs: Mapping[str, Tensor]) -> Mapping[str, Tensor]:
        if not all(isinstance(own, Tensor) for own in inputs.values()):
            raise DataError("This module takes tensors. For arrays and tables, use predict.")
        shapes = {key: tuple(own.shape) for key, own in inputs.items()}
        counts = {shape[0] if shape else 0 for shape in shapes.values()}
        is_batch = len(counts) == 1 and 0 not in counts
        if not is_batch or {key: own[1:] for key, own in shapes.items()} != self.shapes:
            wanted = ", ".join(f"{key} {('N', *own)}" for key, own in self.shapes.items())
            raise DataError(
                f"Got the shapes {shapes}, but the module takes {wanted}: a row for each function."
            )
        return inputs

    def extra_repr(self) -> str:
        return self.promise


def _require_self_contained(calibrated: Calibrated) -> None:
    """Whether the inputs alone decide the band."""
    schema, rule = calibrated.schema, calibrated.rule
    hides_divergence = schema.evolution and calibrated.scorer.functional
    reasons = {
        "it has no fixed grid or mesh, so each request for points must be judged": not schema.grid,
        "its threshold depends on each function's group": rule.grouped,
        "its threshold depends on each function's weight under a shift": isinstance(rule, Shifted),
        "its promise rests on further updates": isinstance(rule, Online),
        "it could not tell a functional of a diverged rollout": hides_divergence,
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


def _gaps_and_widths(band: Band, found: list[Any]) -> tuple[Array, Array]:
    """Both in the mean over each channel: how far these arrays are from the band's, and its own."""
    expected, is_finite = np.stack([band.center, band.lower, band.upper]), np.isfinite(band.width)
    if np.shape(found) != expected.shape or (np.isfinite(found) != np.isfinite(expected)).any():
        return np.full(band.channels, np.inf), np.zeros(band.channels)
    with np.errstate(invalid="ignore"):
        gaps = (np.abs(found - expected) - 1e-12 * np.abs(expected)).clip(0).max(axis=0)
    gaps, widths = (
        np.where(is_finite, own, 0).reshape(-1, band.channels).mean(axis=0)
        for own in (gaps, band.width)
    )
    return gaps, widths
