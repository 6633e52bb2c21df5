"""Bands to a file, in the format that its extension names."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from cdeeponet.conformal.band import Band
from cdeeponet.errors import FileError, unknown
from cdeeponet.files.paths import PathLike, replacing


def _npz(path: Path, fields: dict[str, Any]) -> None:
    with path.open("wb") as file:
        np.savez(file, **fields)


def _matlab(path: Path, fields: dict[str, Any]) -> None:
    from scipy.io import savemat

    savemat(path, fields, appendmat=False)


WRITERS: dict[str, Callable[[Path, dict[str, Any]], None]] = {".npz": _npz, ".mat": _matlab}


def write_band(band: Band, path: PathLike, **more: Any) -> None:
    suffix = Path(path).suffix.lower()
    if suffix not in WRITERS:
        raise FileError(f"Cannot write {path}. {unknown('file type', suffix, WRITERS)}")
    names = ("center", "lower", "upper", "p_values", "alpha", "promise")
    fields = {name: getattr(band, name) for name in names} | more
    points = band.domain.points
    fields["coords"] = points[0] if band.domain.shared else points
    with replacing(path) as scratch:
        WRITERS[suffix](scratch, fields)
