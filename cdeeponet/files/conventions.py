"""Fill values, packing and valid ranges in formats whose axes have no names."""

from typing import Any

import numpy as np

from cdeeponet.data.stored import Source
from cdeeponet.data.xarrays import valid_values
from cdeeponet.files.variable import library

_ATTRIBUTES = (
    *("_FillValue", "missing_value", "scale_factor", "add_offset"),
    *("valid_range", "valid_min", "valid_max"),
)


def unpacked(array: Any, attributes: dict[str, Any]) -> Any:
    """As the CF conventions say, if it has any of their attributes. xarray applies them."""
    known = {key: np.squeeze(attributes[key])[()] for key in _ATTRIBUTES if key in attributes}
    if not known or array.dtype.kind not in "iuf":
        return array

    def read(rows: slice) -> Any:
        xarray, stored = library("xarray", "netcdf"), array[rows]
        dims = [f"axis {place}" for place in range(stored.ndim)]
        dataset = xarray.decode_cf(xarray.Dataset({"": (dims, stored, known)}))
        return valid_values(dataset[""].variable).astype(dtype, copy=False)

    dtype = array.dtype if array.dtype.kind == "f" else np.dtype(np.float64)
    return Source(read, array.shape, dtype, getattr(array, "chunks", None))
