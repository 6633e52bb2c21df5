"""Pieces that several networks share."""

from itertools import pairwise

import torch
from torch import Tensor, nn

from cdeeponet.interfaces.batch import Batch
from cdeeponet.interfaces.model import Facts


def perceptron(sizes: list[int], activation: type[nn.Module]) -> nn.Sequential:
    """Dense layers of these sizes, each followed by the activation."""
    return nn.Sequential(*(m for a, b in pairwise(sizes) for m in (nn.Linear(a, b), activation())))


def frequencies(train: Batch, most: int) -> Tensor:
    """`(d, F)` wave vectors along the axes, slow enough for the training points to resolve."""
    points = train.points.distinct
    waves = [
        torch.pi * k * direction
        for direction, axis in zip(torch.eye(points.shape[1]), points.T, strict=True)
        for k in range(1, min(most, len(axis.unique()) // 2) + 1)
    ]
    return torch.stack(waves, dim=1) if waves else torch.zeros(points.shape[1], 0)


class FourierFeatures(nn.Module):
    """Coordinates in [-1, 1] beside their sines and cosines, the faster ones fainter."""

    waves: Tensor

    def __init__(self, waves: Tensor) -> None:
        super().__init__()
        self.register_buffer("waves", waves, persistent=False)
        self.size = waves.shape[0] + 2 * waves.shape[1]

    def forward(self, coords: Tensor) -> Tensor:
        phases, amplitude = coords @ self.waves, torch.pi / self.waves.sum(0)
        return torch.cat([2 * coords - 1, amplitude * phases.sin(), amplitude * phases.cos()], -1)


def principal_components(inputs: Tensor, floor: float, most: int) -> Facts:
    """The mean, directions and deviations of inputs, down to `floor` of the top variance."""
    mean = inputs.mean(0)
    centred = inputs - mean
    if min(centred.shape) > 2 * most:
        _, singular, directions = torch.svd_lowrank(centred, q=most + 8, niter=1)
    else:
        _, singular, transposed = torch.linalg.svd(centred, full_matrices=False)
        directions = transposed.T
    kept = int((singular**2 > floor * singular[0] ** 2).sum().clamp(1, most))
    deviations = (singular[:kept] / len(inputs) ** 0.5).clamp_min(1e-100)
    return {"mean": mean, "directions": directions[:, :kept].clone(), "deviations": deviations}


def project(facts: Facts, inputs: Tensor) -> Tensor:
    """Coordinates along the principal directions, each in units of its deviation."""
    return (inputs - facts["mean"]) @ facts["directions"] / facts["deviations"]
