"""How later outputs are brought into the order of those that a model was made from."""

from collections.abc import Callable
from dataclasses import dataclass
from math import prod
from typing import TYPE_CHECKING, Any

from cdeeponet.data.arrays import squeezed
from cdeeponet.data.domain import Domain
from cdeeponet.data.labelled import Labelled, Labels
from cdeeponet.data.matching import Finder
from cdeeponet.data.rearrangement import Rearrangement, places_of_names, require_same_units
from cdeeponet.data.stored import derived
from cdeeponet.errors import DataError

if TYPE_CHECKING:
    from cdeeponet.data.schema import Schema

_WHAT = "the outputs"


def _unchanged(values: Any) -> Any:
    return values


@dataclass(frozen=True, eq=False)
class OutputAlignment:
    domain: Domain
    labels: Labels
    values: Callable[[Any], Any] = _unchanged
    """Moves the outputs, or their mask."""
    as_in_schema: bool = False
    """Whether their channels and axes are now known to be the schema's."""

    @classmethod
    def of(cls, given: Labelled, domain: Domain, schema: "Schema") -> "OutputAlignment":
        """Outputs at other points than the schema's stay at those. Raises `DataError` for other
        names or units."""
        ours, theirs, grid = given.labels, schema.outputs, schema.grid
        if ours is theirs:
            return cls(domain, ours)
        if grid and _match_by_columns(ours, theirs):
            return cls(
                grid, theirs, _moving(_places_of_columns(ours, theirs), schema.output_shape), True
            )
        if rearrangement := Rearrangement.between(ours, theirs, _WHAT):
            return cls(
                rearrangement.domain(domain), rearrangement.labels(ours), rearrangement, True
            )
        same_size = squeezed(given.values.shape[1:]) == squeezed(schema.output_shape)
        # Either side may have read its columns as a curve, and the other as outputs of their own.
        one_is_curve = grid is not None and () in (grid.shape, domain.shape)
        if grid and same_size and one_is_curve and (domain.coords is None or not domain.shape):
            return cls(
                grid, theirs or ours, _moving(slice(None), schema.output_shape), bool(theirs)
            )
        on_grid = grid is not None and same_size and grid.same_grid(domain)
        return cls(domain, ours or (theirs if on_grid else ours))


def in_order_of(given: Labelled, outputs: Labels) -> Any:
    """A mask or a truth, with its columns or axes in the order of the outputs'."""
    ours = given.labels
    if ours.columns and outputs.columns:
        places = _places_of_columns(ours, outputs)
        return _moving(places, given.values.shape[1:])(given.values)
    expected = Labels(outputs.axes[: len(ours.axes)], units=outputs.units)
    rearrangement = Rearrangement.between(ours, expected, _WHAT)
    if rearrangement and rearrangement.other_points:
        raise DataError("This array has other coordinates than the outputs that it goes with.")
    return rearrangement(given.values) if rearrangement else given.values


def _places_of_columns(ours: Labels, theirs: Labels) -> Any:
    places = places_of_names(list(ours.columns), list(theirs.columns), _WHAT)
    for place, name in zip(places, theirs.columns, strict=True):
        require_same_units(name, ours.units.get(ours.columns[place]), theirs.units.get(name))
    return places


def _match_by_columns(ours: Labels, theirs: Labels) -> bool:
    """Not where both headers are coordinates, which may well be other ones."""
    if not (ours.columns and theirs.columns):
        return False
    finder = Finder(ours.columns)
    if len(ours.columns) == len(theirs.columns) and all(map(finder.get, theirs.columns)):
        return True
    located = all(
        own.axes and own.axes[0].ticks is not None and not own.separate for own in (ours, theirs)
    )
    return theirs.binding and not located


def _moving(places: Any, shape: tuple[int, ...]) -> Callable[[Any], Any]:
    def move(part: Any) -> Any:
        return part.reshape(len(part), prod(shape))[:, places].reshape(len(part), *shape)

    return lambda values: derived(move, [values])
