"""The state of each descent, in a file named by a hash of all that the descent depends on.

Training is deterministic, so a fit that starts again asks for the same descents in the same
order, and finds them done or begun. Other data or settings ask for other names.
"""

import hashlib
import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from cdeeponet import team
from cdeeponet.errors import FileError, warn
from cdeeponet.files.numpy_files import read_npz
from cdeeponet.files.paths import reading, replacing

SECONDS = 10.0
"""Between two checkpoints."""


@dataclass(frozen=True)
class Checkpoint:
    folder: Path
    key: str = ""

    def of(self, *parts: Any) -> "Checkpoint":
        """One that also depends on these arrays, tensors and settings."""
        digest = hashlib.sha256(self.key.encode())
        for part in parts:
            if isinstance(part, Tensor):
                part = part.detach().cpu().numpy()
            if isinstance(part, np.ndarray):
                digest.update(np.ascontiguousarray(part).data)
                part = part.shape, part.dtype
            digest.update(repr(part).encode())
        return Checkpoint(self.folder, digest.hexdigest())

    @property
    def path(self) -> Path:
        return self.folder / f"checkpoint-{self.key[:32]}.npz"

    def read(self) -> tuple[dict[str, Any], list[Tensor]] | None:
        """A damaged checkpoint counts as none, and one that cannot be written stops nothing."""
        return team.current().leaders(self._read)

    def write(self, progress: dict[str, Any], tensors: list[Tensor]) -> None:
        if not team.current().leads:
            return
        try:
            with replacing(self.path) as scratch:
                arrays = (tensor.detach().cpu().numpy() for tensor in tensors)
                np.savez(scratch, json.dumps(progress), *arrays)
        except FileError as error:
            warn(f"Training goes on without a checkpoint. {error}")

    def _read(self) -> tuple[dict[str, Any], list[Tensor]] | None:
        try:
            with reading(self.path, "a checkpoint"):
                progress, *arrays = read_npz(self.path).values()
                return json.loads(str(progress)), list(map(torch.from_numpy, arrays))
        except FileError:
            return None
