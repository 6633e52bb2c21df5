"""Mirror images and shifts of fields, for the symmetries that an operator is found to have."""

from collections.abc import Callable
from itertools import combinations
from typing import NamedTuple

import torch
from torch import Tensor, nn

from cdeeponet_plugins.models.symmetries import AS_GOOD

_FORMS = ((1, 1), (-1, -1), (1, -1))
"""The signs that a reflection may give to the inputs and to the outputs."""


class Image(NamedTuple):
    """One way to see `(N, *grid, K)` fields. Reflections come first, then the rest in order."""

    flipped: tuple[int, ...] = ()
    shifts: tuple[tuple[int, int], ...] = ()
    """Axes with their numbers of nodes."""
    swapped: tuple[tuple[int, int], ...] = ()
    input_sign: int = 1
    output_sign: int = 1
    ways: tuple[int, ...] = ()
    """The numbers of the symmetries that make it up."""

    def of(self, fields: Tensor, outputs: bool = False) -> Tensor:
        fields = fields.flip(self.flipped) if self.flipped else fields
        for axis, shift in self.shifts:
            fields = fields.roll(shift, axis)
        for pair in self.swapped:
            fields = fields.transpose(*pair)
        return fields if (self.output_sign if outputs else self.input_sign) > 0 else -fields

    def undone(self, fields: Tensor, signed: bool = True) -> Tensor:
        """From outputs in this image, or without `signed` from the sizes of their errors."""
        for pair in reversed(self.swapped):
            fields = fields.transpose(*pair)
        for axis, shift in self.shifts:
            fields = fields.roll(-shift, axis)
        fields = fields.flip(self.flipped) if self.flipped else fields
        return -fields if signed and self.output_sign < 0 else fields

    def then(self, other: "Image") -> "Image":
        return Image(
            self.flipped + other.flipped,
            self.shifts + other.shifts,
            self.swapped + other.swapped,
            self.input_sign * other.input_sign,
            self.output_sign * other.output_sign,
            self.ways + other.ways,
        )


class Images(nn.Module):
    """Reflections, transpositions, a change of sign, and shifts around periodic axes.

    The network is told which image it sees, so that a rough symmetry does not limit its accuracy.
    """

    forms: Tensor
    """For each way: 0 unless it is adopted, and then 1 + its place in `_FORMS`."""
    shifted: Tensor
    """For each axis, whether shifts are adopted."""

    def __init__(self, grid: tuple[int, ...], periodic: list[bool]) -> None:
        super().__init__()
        self.grid, self.periodic, axes = grid, periodic, range(1, len(grid) + 1)
        # A periodic grid lacks its far end, so it is reflected about its first node.
        ways = [Image((a,), ((a, 1),) if periodic[a - 1] else ()) for a in axes]
        alike = list(zip(grid, periodic, strict=True))
        pairs = [(a, b) for a, b in combinations(axes, 2) if alike[a - 1] == alike[b - 1]]
        self.ways = [*ways, *(Image(swapped=(pair,)) for pair in pairs), Image()]
        self.size = len(self.ways)
        self.register_buffer("forms", torch.zeros(self.size, dtype=torch.long))
        self.register_buffer("shifted", torch.zeros(len(grid), dtype=torch.long))

    def flags(self, image: Image, like: Tensor) -> Tensor:
        """`(N, size)`, for as many functions as `like` has."""
        flags = like.new_tensor([way in image.ways for way in range(self.size)])
        return flags.expand(len(like), -1)

    def drawn(self) -> Image:
        """At random, from torch's generator."""
        image = self._combined(torch.randint(2, (self.size,)).tolist())
        shifts = [
            (axis, int(torch.randint(size, ())))
            for axis, size in enumerate(self.grid, start=1)
            if self.shifted[axis - 1]
        ]
        return image.then(Image(shifts=tuple(shifts)))

    def to_average(self) -> list[Image]:
        """The plain one, and the one that differs from it in every adopted way."""
        return list(dict.fromkeys([Image(), self._combined([1] * self.size)]))

    def adopt(self, error: Callable[[Image], float]) -> None:
        """Those in which the network is about as good on held-out functions as it is without."""
        allowed = AS_GOOD * error(Image())
        for axis, size in enumerate(self.grid, start=1):
            if self.periodic[axis - 1] and not self.shifted[axis - 1]:
                shifts = (Image(shifts=((axis, size // part + 1),)) for part in (2, 3))
                self.shifted[axis - 1] = all(error(own) < allowed for own in shifts)
        for way in torch.nonzero(self.forms == 0)[:, 0].tolist():
            forms = range(1, 1 + len(_FORMS)) if self.ways[way] != Image() else (2,)
            for form in forms:
                if error(self._image(way, form)._replace(ways=())) < allowed:
                    self.forms[way] = form
                    break

    def _combined(self, chosen: list[int]) -> Image:
        image = Image()
        for way, form in enumerate(self.forms.tolist()):
            if form and chosen[way]:
                image = image.then(self._image(way, form))
        return image

    def _image(self, way: int, form: int) -> Image:
        input_sign, output_sign = _FORMS[form - 1]
        return self.ways[way]._replace(input_sign=input_sign, output_sign=output_sign, ways=(way,))
