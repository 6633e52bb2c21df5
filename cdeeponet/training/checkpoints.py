"""The state of each descent, in a file named by a hash of all that the descent depends on.

Training is deterministic, so a fit that starts again asks for the same descents, and finds them
done or begun. Other data, settings or code ask for other names.
"""

import hashlib
import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from cdeeponet.errors import FileError, warn
from cdeeponet.parallel import current_group, main_process_only
from cdeeponet.paths import reading, replacing

SECONDS = 10.0
"""Between two checkpoints."""


@dataclass(frozen=True)
class Checkpoint:
    folder: Path
    key: str = ""

    def depending_on(self, *parts: Any) -> "Checkpoint":
        """One whose name also depends on these arrays, tensors and settings."""
        digest = hashlib.sha256(self.key.encode())
        for part in parts:
            if isinstance(part, Tensor):
                part = part.numpy(force=True)
            if isinstance(part, np.ndarray):
                digest.update(np.ascontiguousarray(part).data)
                part = part.shape, part.dtype
            digest.update(repr(part).encode())
        return Checkpoint(self.folder, digest.hexdigest())

    @property
    def path(self) -> Path:
        return self.folder / f"checkpoint-{self.key[:32]}.npz"

    def read(self) -> tuple[dict[str, Any], list[Tensor]] | None:
        """What was written, or None if the file is missing or damaged."""
        return current_group().broadcast(self._read)

    @main_process_only
    def write(self, values: dict[str, Any], tensors: list[Tensor]) -> None:
        """If that fails it warns, and training goes on."""
        try:
            with replacing(self.path) as scratch:
                arrays = (tensor.numpy(force=True) for tensor in tensors)
                np.savez(scratch, json.dumps(values), *arrays)
        except FileError as error:
            warn(f"Training goes on without a checkpoint. {error}")

    def _read(self) -> tuple[dict[str, Any], list[Tensor]] | None:
        try:
            with reading(self.path, "a checkpoint"), self.path.open("rb") as file:
                values, *arrays = np.load(file, allow_pickle=False).values()
                return json.loads(str(values)), list(map(torch.from_numpy, arrays))
        except FileError:
            return None
