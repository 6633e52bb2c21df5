"""For a model that solves for values at the training points, and is asked at others."""

from math import prod

from torch import Tensor

import cdeeponet as cd
from cdeeponet_plugins.models.grids import GridReader, axes_facts, grid_axes, grid_order
from cdeeponet_plugins.models.levels import Levels


def places_of(points: Tensor) -> cd.Facts:
    """The axes of the training points and their order along them, or if they form no grid, the
    points themselves."""
    if (order := grid_order(points)) is None:
        return {"points": points}
    return axes_facts(grid_axes(points)) | {"order": order}


class PlaceReader:
    """Interpolates on a grid, and among scattered points looks them up."""

    def __init__(self, facts: cd.Facts) -> None:
        self.order = facts.get("order")
        if self.order is not None and prod(facts["sizes"].tolist()) != len(self.order):
            raise cd.FileError("The grid in this model file is damaged.")
        self.is_in_order = self.order is not None and bool((self.order.diff() > 0).all())
        self.reader = Levels(facts["points"]) if self.order is None else GridReader(facts)

    def __call__(self, field: Tensor, points: cd.Points) -> Tensor:
        """From `(N, P, C)` values at the training points to values at these."""
        if isinstance(self.reader, GridReader):
            return self.reader(field if self.is_in_order else field[:, self.order], points)
        index = points.spread(self.reader(points.distinct))
        return field.gather(1, index[..., None].expand(len(field), -1, field.shape[2]))
