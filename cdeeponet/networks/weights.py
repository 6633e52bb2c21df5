"""The tensors of any module, whether they are real or complex."""

import torch
from torch import Tensor, nn

from cdeeponet.errors import PluginError

Weights = dict[str, Tensor]


def weights_of(network: nn.Module) -> Weights:
    """Its parameters and lasting buffers, without a copy. Some libraries put other things into
    `state_dict` too, which are left out."""
    return {key: value for key, value in network.state_dict().items() if isinstance(value, Tensor)}


def copy_of_weights(network: nn.Module) -> Weights:
    return {key: value.clone() for key, value in weights_of(network).items()}


def load_weights(network: nn.Module, weights: Weights) -> None:
    """Copy them into the network. Raises `PluginError` unless every name and shape agrees."""
    own = weights_of(network)
    for key in own.keys() | weights.keys():
        if key not in own or key not in weights or own[key].shape != weights[key].shape:
            raise PluginError(
                f"The weights do not fit the network {type(network).__name__}, first at {key!r}. "
                "Has the code of its model changed since it was trained?"
            )
        own[key].copy_(weights[key])


def in_precision(tensor: Tensor, device: torch.device, dtype: torch.dtype) -> Tensor:
    """Unlike `Tensor.to`, this leaves integers as they are and keeps complex numbers complex."""
    if tensor.is_complex():
        return tensor.to(device, dtype.to_complex())
    return tensor.to(device, dtype if tensor.is_floating_point() else None)


def move_network(network: nn.Module, device: torch.device, dtype: torch.dtype) -> nn.Module:
    """`Module.to` would drop the imaginary parts of complex weights."""
    return network._apply(lambda tensor: in_precision(tensor, device, dtype))


def as_real(tensor: Tensor) -> Tensor:
    """A view in which each complex number is a pair of real ones."""
    return torch.view_as_real(tensor.resolve_conj()) if tensor.is_complex() else tensor
