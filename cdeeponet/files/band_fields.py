"""A band as named arrays, with their axes, units and coordinates."""

import re
from typing import Any

import numpy as np

from cdeeponet.conformal.band import Band
from cdeeponet.data.arrays import Array
from cdeeponet.data.domain import Domain
from cdeeponet.files.variable import library

ENDS = ("center", "lower", "upper")
Field = tuple[tuple[str, ...], Any, dict[str, str]]
"""The names of its axes, its values and its attributes."""


def band_fields(band: Band, more: dict[str, Any]) -> dict[str, Field]:
    names, domain, taken = (
        band.names,
        band.domain,
        [*ENDS, *more, "p_values", "function", "point", "channel", "ids"],
    )

    def described(name: str) -> dict[str, str]:
        return {"long_name": name} | ({"units": names.units[name]} if name in names.units else {})

    points = (
        ["point"] if len(domain.shape) < 2 else [f"point_{n + 1}" for n in range(len(domain.shape))]
    )
    coords: dict[str, Field] = {}
    for index in range(domain.dimension if domain.shape else 0):
        name = names.axis(index, domain.dimension)
        key = re.sub(r"\W", "_", name)
        taken.append(key := f"{key}_{index + 1}" if key in taken else key)
        if domain.axes is not None:
            coords[key] = ((key,), domain.axes[index], described(name))
        else:
            values, own = (
                _points_of(domain)[..., index].reshape(-1, *domain.shape),
                ("function", *points),
            )
            coords[key] = (
                own[domain.shared :],
                values[0] if domain.shared else values,
                described(name),
            )
    dims: tuple[str, ...] = ("function", *(coords if domain.axes is not None else points))
    channel = ("channel",) * (band.center.ndim > len(dims))
    about = described(names.outputs)
    if domain.axes is None:
        about["coordinates"] = " ".join(coords)
    if channel and len(names.channels) == band.center.shape[-1]:
        labels = [names.label(label) for label in names.channels]
        coords["channel"] = (channel, np.array(labels), {})
    if band.runs:
        ids = np.array(band.runs.values.tolist())
        coords["ids"] = (
            ("function",),
            ids,
            {"long_name": band.runs.name.replace("function", "") or "ids"},
        )
    each = {"p_values": band.p_values} | more
    return (
        {end: (dims + channel, getattr(band, end), about) for end in ENDS}
        | {key: (("function", *channel)[: a.ndim], a, {}) for key, a in each.items()}
        | coords
    )


def _points_of(domain: Domain) -> Array:
    """With NaN at the padding of meshes, as the band has."""
    return (
        np.where(domain.real[..., None], domain.points, np.nan) if domain.meshes else domain.points
    )


def band_attributes(band: Band) -> dict[str, Any]:
    return {"alpha": band.alpha, "promise": band.promise}


def plain_fields(band: Band, more: dict[str, Any]) -> dict[str, Any]:
    """For formats without named axes."""
    names, points, count = band.names, _points_of(band.domain), band.domain.dimension
    found = (
        {name: getattr(band, name) for name in (*ENDS, "p_values")} | more | band_attributes(band)
    )
    channels = band.channels
    if band.runs:
        found["ids"] = np.array(band.runs.values.tolist())
    return found | {
        "coords": points[0] if band.domain.shared else points,
        "coords_names": [names.label(names.axis(index, count)) for index in range(count)],
        "output_names": [names.channel(index, channels) for index in range(channels)],
    }


def as_dataset(band: Band) -> Any:
    xarray = library("xarray", "netcdf")
    fields = {
        key: (d, np.asarray(a), about) for key, (d, a, about) in band_fields(band, {}).items()
    }
    return xarray.decode_cf(xarray.Dataset(fields, attrs=band_attributes(band)), decode_times=False)
