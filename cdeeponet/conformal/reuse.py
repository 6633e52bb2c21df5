"""Recognising functions that come back: calibration functions, or a batch of an update."""

import zlib
from dataclasses import dataclass
from typing import Any

import numpy as np

from cdeeponet.data.arrays import Array, evenly_spaced
from cdeeponet.data.dataset import OperatorData

_FUNCTIONS, _VALUES = 256, 2**17


@dataclass(frozen=True, eq=False)
class CalibrationSample:
    """Hashes of some calibration functions. Hashing all would take longer than calibrating."""

    inputs: Array
    outputs: Array
    size_if_repeated: int | None
    """Where inputs repeat, an independent function may equal a calibration function, and only
    the whole set is recognised: by its number of functions."""

    @classmethod
    def of(cls, data: OperatorData) -> "CalibrationSample":
        sample = _some(data)
        size = len(data) if data.repeated.any() else None
        return cls(sample.query.fingerprints, _checksums(sample), size)

    def found_in(self, data: OperatorData) -> bool:
        if not len(self.inputs) or self.size_if_repeated not in (None, len(data)):
            return False
        rows = np.flatnonzero(np.isin(data.query.fingerprints, self.inputs))[: 16 * _FUNCTIONS]
        if not len(rows):
            return False
        present = data.query.fingerprints[rows] ^ _checksums(data.block(rows))
        found = np.isin(self.inputs ^ self.outputs, present)
        return bool(found.any() if self.size_if_repeated is None else found.all())

    def state(self) -> dict[str, Any]:
        return {
            "inputs": self.inputs,
            "outputs": self.outputs,
            "size_if_repeated": self.size_if_repeated,
        }

    @classmethod
    def restore(cls, state: dict[str, Any]) -> "CalibrationSample":
        return cls(
            inputs=state["inputs"],
            outputs=state["outputs"],
            size_if_repeated=state["size_if_repeated"],
        )


def checksum_of(data: OperatorData) -> int:
    """Of some of its functions."""
    sample = _some(data)
    return zlib.crc32((sample.query.fingerprints ^ _checksums(sample)).tobytes())


def _some(data: OperatorData) -> OperatorData:
    values = data.query.width + data.row_size
    return data.block(evenly_spaced(len(data), int(np.clip(_VALUES // values, 4, _FUNCTIONS))))


def _checksums(data: OperatorData) -> Array:
    rows: Any = data.values
    if data.domain.meshes:  # whose padding depends on the other runs
        rows = [row[real] for row, real in zip(rows, data.domain.real, strict=True)]
    return np.array([zlib.crc32(row.tobytes()) for row in rows], dtype=np.uint64)
