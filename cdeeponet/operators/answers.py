"""What a user's model returns, as a checked prediction."""

from typing import Any

import numpy as np

from cdeeponet.data.arrays import Array, as_array, first_index, require_finite, squeezed
from cdeeponet.data.domain import Domain
from cdeeponet.data.intake import is_frame, labelled_from
from cdeeponet.data.labelled import Labels
from cdeeponet.data.matching import Finder
from cdeeponet.data.meshes.collection import padded
from cdeeponet.data.meshes.intake import is_list_of_arrays
from cdeeponet.data.output_alignment import in_order_of
from cdeeponet.data.query import Query
from cdeeponet.data.xarrays import is_xarray
from cdeeponet.errors import DataError
from cdeeponet.operators.prediction import Prediction


def as_prediction(answer: Any, query: Query, quantiles: bool) -> Prediction:
    if query.domain.meshes:
        answer = _on_meshes(answer, query.domain, quantiles)
    if quantiles:
        return _from_quantiles(answer, query)
    if isinstance(answer, tuple) and len(answer) == 2:
        answer = Prediction(answer[0], answer[1], answer[1])
    elif isinstance(answer, tuple) and len(answer) == 3 and len(query) != 3:
        raise DataError("The model returned three arrays. For quantiles, pass quantiles=True.")
    elif not isinstance(answer, Prediction):
        answer = Prediction(answer)
    given = as_array(answer.center, "The model's prediction")
    center = _in_layout(given, query, "prediction")
    if answer.below is None and answer.above is None:
        return Prediction(center)
    below, above = (_spread(side, given.shape, query) for side in answer.spreads)
    return Prediction(center, below, above).floored()


def in_order_of_outputs(answer: Any, outputs: Labels) -> Any:
    """A data frame or an xarray that has the names of the outputs, in their order."""
    if isinstance(answer, tuple):
        return tuple(in_order_of_outputs(part, outputs) for part in answer)
    if is_frame(answer) and outputs.columns:
        finder = Finder(names := [str(name) for name in answer.columns])
        if None not in (found := [finder.get(name) for name in outputs.columns]):
            return np.asarray(answer)[:, [names.index(str(name)) for name in found]]
    axes = [axis.name for axis in outputs.axes]
    if is_xarray(answer) and axes and set(axes) < set(answer.dims):
        return in_order_of(labelled_from(answer, "The model's prediction", axes), outputs)
    return answer


def _on_meshes(answer: Any, domain: Domain, is_tuple: bool = False) -> Any:
    """With a list of each run's values as one array, and with 0 at the padding."""
    assert domain.meshes is not None
    if is_tuple or isinstance(answer, tuple):
        return tuple(_on_meshes(part, domain) for part in answer)
    if is_list_of_arrays(answer):
        arrays, axis = (
            [as_array(own, "The model's prediction") for own in answer],
            len(domain.shape) - 1,
        )
        if [own.shape[axis:][:1] for own in arrays] != [(n,) for n in domain.meshes.summary.points]:
            raise DataError("The model's prediction needs a value for each point of each mesh.")
        return padded(arrays, domain.meshes.size, axis, 0.0)
    if isinstance(answer, np.ndarray) and answer.shape[1 : 1 + len(domain.shape)] == domain.shape:
        real = domain.real.reshape(-1, *domain.shape)
        return np.where(real[(..., *[None] * (answer.ndim - real.ndim))], answer, 0)
    return answer


def _from_quantiles(answer: Any, query: Query) -> Prediction:
    if not (isinstance(answer, tuple | list) and len(answer) in (2, 3)):
        raise DataError("Quantiles must come as (lower, upper) or (lower, center, upper).")
    parts = [_in_layout(as_array(part, "A quantile"), query, "quantile") for part in answer]
    lower, upper = np.minimum(parts[0], parts[-1]), np.maximum(parts[0], parts[-1])  # if crossed
    center = parts[1] if len(parts) == 3 else lower / 2 + upper / 2
    return Prediction(center, (center - lower).clip(0), (upper - center).clip(0)).floored()


def _in_layout(array: Array, query: Query, name: str) -> Array:
    require_finite(array, f"The model's {name}")
    n, domain = len(query), query.domain
    channels = max(1, array.size // (n * domain.size))
    accepted = [(n, *domain.shape, channels), (n, domain.size, channels)]
    if squeezed(array.shape) not in map(squeezed, accepted):
        hint = ""
        if array.shape[2:] == domain.shape:
            hint = " Axis 1 seems to hold the channels: wrap it with channels_first=True."
        raise DataError(
            f"The model's {name} has shape {array.shape}, but {(n, *domain.shape)} was expected, "
            f"with any channels on one more axis at the end.{hint}"
        )
    # A copy, since a model may reuse its output buffer on the next call.
    return array.reshape(n, domain.size, channels).astype(np.float64)


def _spread(values: Any, shape: tuple[int, ...], query: Query) -> Array:
    spread = as_array(values, "The model's spread")
    try:
        spread = np.broadcast_to(spread, shape)
    except ValueError:
        raise DataError(
            f"The model's spread has shape {spread.shape}, but its prediction has shape {shape}."
        ) from None
    if (spread < 0).any():
        raise DataError(f"The model's spread is negative at index {first_index(spread < 0)}.")
    return _in_layout(spread, query, "spread")
