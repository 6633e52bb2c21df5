"""Where networks run."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext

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


@contextmanager
def own_randomness(device: torch.device, seed: int | None = None) -> Iterator[None]:
    """On this device, with torch's random state put back afterwards."""
    gpus = [device] * (device.type == "cuda")
    with torch.random.fork_rng(devices=gpus), torch.cuda.device(device) if gpus else nullcontext():
        if seed is not None:
            reseed(device, seed)
        yield


def reseed(device: torch.device, seed: int) -> None:
    """The CPU and, within `own_randomness`, this device; no other."""
    torch.default_generator.manual_seed(seed)
    if device.type == "cuda":
        torch.cuda.manual_seed(seed)
