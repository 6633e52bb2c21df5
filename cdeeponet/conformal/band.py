"""The product: a band and its promise."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from cdeeponet.data.arrays import Array, as_array, require_finite
from cdeeponet.data.domain import Domain
from cdeeponet.data.ids import Ids, require_same_runs
from cdeeponet.data.intake import is_frame, is_record, labelled_from
from cdeeponet.data.labelled import Labels
from cdeeponet.data.meshes.collection import padded
from cdeeponet.data.meshes.intake import is_list_of_arrays
from cdeeponet.data.names import Names
from cdeeponet.data.output_alignment import in_order_of
from cdeeponet.data.stored import blocks_of, on_disk
from cdeeponet.data.xarrays import is_xarray
from cdeeponet.errors import DataError, GuaranteeError
from cdeeponet.paths import PathLike

UNFAMILIAR = (
    "These inputs are unlike the calibration inputs, so the guarantee may not hold for them."
)


@dataclass(frozen=True, eq=False, repr=False)
class Band:
    """`center`, `lower` and `upper` are float64 arrays shaped like the outputs, or like their
    functional. The ends are infinite where there is no band. Those of a large band that was
    spooled to disk are `Stored`. Where each run has its own mesh, NaN follows its last point."""

    center: Any
    lower: Any
    upper: Any
    alpha: float
    promise: str
    """What is guaranteed, in one sentence."""
    domain: Domain
    p_values: Array
    """For each function: the chance that an input like the calibration inputs is as unusual."""
    unfamiliar: bool
    """Whether the batch as a whole is unlike the calibration inputs."""
    whole: bool
    """Whether the promise is about all of a function's values at once."""
    names: Names = field(default_factory=Names)
    subject: str = "output"
    """What the band and its answers about a limit are about, such as "mean of the output"."""
    mask: Any = None
    """The values that were said to be observed, if any were."""
    mask_needed: bool = False
    """Whether the promise is about observed values, and nothing says which those are."""
    labels: Labels = field(default_factory=Labels)
    """What the columns and axes of the outputs are called."""
    runs: Ids | None = None

    @property
    def ids(self) -> Array | None:
        """What each function is called, if the inputs said."""
        return self.runs.values if self.runs else None

    @property
    def width(self) -> Array:
        """`upper - lower`."""
        return np.subtract(self.upper, self.lower)

    @property
    def channels(self) -> int:
        """How many outputs there are at each point."""
        return int(self.center.size // (len(self.center) * self.domain.size))

    def contains(self, outputs: Any) -> Array:
        """Whether each value is inside. The padding after a run's own mesh is masked."""
        outputs = self.aligned(outputs)
        inside = (self.lower <= outputs) & (outputs <= self.upper)
        return np.ma.array(inside, mask=np.isnan(self.center)) if self.domain.meshes else inside

    def of_run(self, row: int) -> tuple[Array, Array, Array]:
        """The centre, the lower end and the upper end of one function, without any padding."""
        center, lower, upper = (
            np.asarray(own[row]) for own in (self.center, self.lower, self.upper)
        )
        if not (meshes := self.domain.meshes):
            return center, lower, upper
        points = (*[slice(None)] * (len(self.domain.shape) - 1), slice(meshes.summary.points[row]))
        return center[points], lower[points], upper[points]

    def aligned(self, outputs: Any) -> Array:
        """Outputs as an array, with any named columns and axes in the order of the band's."""
        if self.domain.meshes and is_list_of_arrays(outputs):
            outputs = self._padded(outputs)
        given = labelled_from(outputs, "outputs", [axis.name for axis in self.labels.axes])
        require_same_runs(self.runs, given.ids, "the outputs")
        found = as_array(in_order_of(given, self.labels), "outputs")
        return self._padded(found) if self.domain.meshes else found

    def _padded(self, runs: Any) -> Array:
        """Outputs on the runs' own meshes, with any padding, as long as the band's arrays."""
        assert self.domain.meshes is not None
        axis, counts = len(self.domain.shape) - 1, self.domain.meshes.summary.points[: len(runs)]
        arrays = [as_array(own, "outputs") for own in runs]
        lengths = [own.shape[axis] if own.ndim > axis else 0 for own in arrays]
        if len(arrays) != len(counts) or (lengths < counts).any():
            raise DataError("The outputs need a value for each point of each of the band's meshes.")
        cut = (own.take(range(count), axis) for own, count in zip(arrays, counts, strict=True))
        return padded(cut, self.domain.shape[-1], axis)

    def exceeds(self, limit: Any) -> Array:
        """Does the `subject` rise above `limit` at any of the band's points? "yes", "no" or
        "unsure" for each function and channel. A wrong "yes" or "no" is no likelier than a miss
        of the band. Raises `GuaranteeError` for a band that cannot keep that.

        A dict has a limit for some outputs by name, and gets a column for each, in its order.
        """
        return self._answer(np.greater, self.lower, self.upper, limit)

    def falls_below(self, limit: Any) -> Array:
        """Like `exceeds`, downwards."""
        return self._answer(np.less, self.upper, self.lower, limit)

    def plot(self, outputs: Any = None, function: int | None = None, channel: int = 0) -> Any:
        """A Matplotlib figure of the band, its width over the domain and unfamiliar inputs.

        Args:
            outputs: The truth, as an array or an `OperatorData`. Adds where it is covered.
            function: The one function to draw; by default a typical one and the worst.
            channel: Of the outputs.
        """
        from cdeeponet.report.overview import overview  # matplotlib is slow to import

        return overview(self, outputs, function, channel)

    def save(self, path: PathLike, **more: Array) -> None:
        """Write `.csv`, `.xlsx`, `.parquet`, `.npz`, `.mat`, `.nc`, `.zarr` or `.vtu`.

        For several runs or times, `.vtu` gives a folder of that name, without the extension.

        Each of `more` has a row for each function.
        """
        from cdeeponet.files.writing import write_band

        write_band(self, path, **more)

    def to_xarray(self) -> Any:
        """An `xarray.Dataset`, with the names, units and coordinates of the data."""
        from cdeeponet.files.band_fields import as_dataset

        return as_dataset(self)

    def to_pandas(self) -> Any:
        """A data frame like the CSV file: for outputs from a table, a row for each run."""
        from cdeeponet.files.tables.bands import as_pandas

        return as_pandas(self)

    def to_polars(self) -> Any:
        """Like `to_pandas`."""
        from cdeeponet.files.tables.bands import as_polars

        return as_polars(self)

    def _limit(self, limit: Any) -> Array:
        if not self.whole:
            raise GuaranteeError(
                "This band may miss somewhere in most functions, so it cannot say whether one "
                "crosses a limit. Calibrate with guarantee='simultaneous' or functional='max'."
            )
        if self.mask_needed:
            raise GuaranteeError(
                "Calibration observed only some values, so an answer holds only for values that "
                "are observed in the same way. Say which with mask= in predict, or --mask."
            )
        if is_record(limit):
            limit = limit.to_frame().T.reset_index(drop=True)
        has_names = is_frame(limit) or is_xarray(limit)
        limit = self.aligned(limit) if has_names else as_array(limit, "limit")
        require_finite(limit, "limit")
        try:
            return np.broadcast_to(limit, self.center.shape)
        except ValueError:
            raise DataError(f"limit has shape {limit.shape}, not {self.center.shape}.") from None

    def _answer(self, beyond: np.ufunc, surely: Any, possibly: Any, limit: Any) -> Array:
        if isinstance(limit, Mapping):
            places = [self.names.channel_called(name, self.channels) for name in limit]
            limits = np.zeros(self.channels)
            limits[places] = as_array(list(limit.values()), "limit")
            answers = self._answer(beyond, surely, possibly, limits)
            return answers.reshape(len(answers), -1)[:, places]
        limit = self._limit(limit)
        points = tuple(range(1, 1 + len(self.domain.shape)))

        def crosses(end: Any, rows: slice) -> Array:
            flags = beyond(end[rows], limit[rows])
            if self.mask is not None:
                flags &= self.mask[rows]
            elif not self.domain.shared:
                flags[~self.domain.take(rows).real] = False
            return np.asarray(flags.any(points))

        found = [
            np.concatenate([crosses(end, rows) for rows in blocks_of(end)])
            for end in (surely, possibly)
        ]
        return np.select(found, ["yes", "unsure"], "no")

    def __repr__(self) -> str:
        flag = f" {UNFAMILIAR}" if self.unfamiliar else ""
        size = "on disk" if on_disk(self.center) else f"mean width {np.nanmean(self.width):.3g}"
        return f"Band(shape {self.center.shape}, {size}. {self.promise}{flag})"
