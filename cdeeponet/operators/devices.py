"""Where networks run."""

import torch

from cdeeponet.errors import SettingsError, unknown


def choose_device(name: str | None) -> torch.device:
    """The named device; by default a GPU when there is one."""
    gpus = [f"cuda:{i}" for i in range(torch.cuda.device_count())]
    choices = ["cpu", "cuda", *gpus] if gpus else ["cpu"]
    if name is None:
        return torch.device("cuda" if gpus else "cpu")
    if str(name) not in choices:
        raise SettingsError(unknown("device", name, choices))
    return torch.device(name)
