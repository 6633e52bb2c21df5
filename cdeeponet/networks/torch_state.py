"""Torch's global state: none of it changes our results, and we leave it as it was."""

import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress

import torch

from cdeeponet.errors import SettingsError, unknown

_GLOBAL_GENERATOR = threading.RLock()


def choose_device(name: str | None) -> torch.device:
    """The named device; by default a GPU when there is one that works."""
    count = torch.cuda.device_count() if torch.cuda.is_available() else 0
    gpus = [f"cuda:{i}" for i in range(count)]
    choices = ["cpu", "cuda", *gpus] if gpus else ["cpu"]
    if name is None:
        return torch.device("cuda" if gpus else "cpu")
    if str(name) not in choices:
        raise SettingsError(unknown("device", name, choices))
    return torch.device(name)


@contextmanager
def plain_torch(
    device: torch.device, gradients: bool = False, for_a_band: bool = False
) -> Iterator[None]:
    """Sets aside the caller's default device, autocast and inference mode. So it does coarse
    products, unless the gradients are for training."""
    with ExitStack() as stack:
        if torch.is_inference_mode_enabled():
            stack.enter_context(torch.inference_mode(False))
        stack.enter_context(torch.set_grad_enabled(gradients))
        if torch.is_autocast_enabled(device.type):
            stack.enter_context(torch.autocast(device.type, enabled=False))
        if torch.get_default_device().type != "cpu":  # only then, since it slows every call
            stack.enter_context(torch.device("cpu"))
        if for_a_band or not gradients:  # a band is padded for plain float32, and no more
            _without_coarse_products(stack, device)
        if device.type == "cuda":
            stack.enter_context(torch.cuda.device(device))
        yield


def _without_coarse_products(stack: ExitStack, device: torch.device) -> None:
    """TF32 is the default for convolutions on a GPU, and users often turn it on for products."""
    if device.type == "cuda":
        cudnn = torch.backends.cudnn
        stack.enter_context(cudnn.flags(cudnn.enabled, cudnn.benchmark, allow_tf32=False))
    with suppress(RuntimeError):  # torch cannot say, once it has been set for single backends
        if (precision := torch.get_float32_matmul_precision()) != "highest":
            torch.set_float32_matmul_precision("highest")
            stack.callback(torch.set_float32_matmul_precision, precision)


@contextmanager
def seeded(seed: int, device: torch.device | str = "cpu") -> Iterator[None]:
    """Seeds torch's global generator for a block, and then puts its state back.

    Layers draw their weights and dropout from that generator, so other threads wait their turn
    here. Keep the block short.
    """
    device = torch.device(device)
    generators = [torch.default_generator]
    if device.type == "cuda":
        torch.cuda.init()
        index = torch.cuda.current_device() if device.index is None else device.index
        generators.append(torch.cuda.default_generators[index])
    with _GLOBAL_GENERATOR:
        states = [generator.get_state() for generator in generators]
        for generator in generators:
            generator.manual_seed(seed)
        try:
            yield
        finally:
            for generator, state in zip(generators, states, strict=True):
                generator.set_state(state)
