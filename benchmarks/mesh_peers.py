"""Other models of changing geometry, each as a function from training data to an operator.

Both get what helped them most in trials on `plate` and `blade`: each node's offset to the nearest
piece of the boundary and its normal there, standardised values, and the SOAP optimiser.
"""

import time

import numpy as np
import torch
from scipy.spatial import KDTree
from torch import nn

import cdeeponet as cd
from cdeeponet.training.soap import Soap


def features(mesh, parameters):
    """`(nodes, features)`, with the coordinates first."""
    is_surface = mesh.dimension < mesh.shape[1]
    walls = mesh.surface() if is_surface else mesh.boundary
    distance, nearest = KDTree(walls.centres).query(mesh.points)
    offsets, normals = walls.centres[nearest] - mesh.points, walls.normals[nearest]
    each = np.broadcast_to(parameters, (len(mesh), len(parameters)))
    return np.column_stack([mesh.points, distance, offsets, normals, each, *mesh.fields.values()])


def trained(build, train, seed, seconds, batch, rate, soap=True):
    """`build(features, dimension)` makes a module from `(nodes, features)` and the nodes in the
    unit box to `(nodes,)`."""
    start, meshes = time.monotonic(), train.coords
    torch.manual_seed(seed)

    def all_features(inputs, meshes):
        columns = list((inputs or {}).values()) or [np.zeros(len(meshes))]
        return list(map(features, meshes, np.column_stack(columns)))

    given = all_features(train.inputs, meshes)
    pooled, (low, high) = np.concatenate(given), train.domain.box
    mean, deviation = pooled.mean(0), pooled.std(0) + 1e-9
    shift, scale = np.nanmean(train.outputs), np.nanstd(train.outputs)

    def tensors(own):
        arrays = (own - mean) / deviation, (own[:, : len(low)] - low) / (high - low)
        return [torch.tensor(array, dtype=torch.float32) for array in arrays]

    inputs = list(map(tensors, given))
    targets = [
        torch.tensor((own[: len(mesh)] - shift) / scale, dtype=torch.float32)
        for own, mesh in zip(train.outputs, meshes, strict=True)
    ]
    model = build(pooled.shape[1], len(low))
    optimizer, steps = Soap(model.parameters(), 0.0, rotate=soap), 0
    while (done := (time.monotonic() - start) / seconds) < 1:
        model.zero_grad()
        for row in torch.randint(len(inputs), (batch,)):
            error = model(*inputs[row]) - targets[row]
            (error.square().mean().sqrt() / batch).backward()
        optimizer.step(torch.tensor(rate * min(done / 0.03 + 0.01, 1 - done)))
        if (steps := steps + 1) % 20 == 1:
            optimizer.refresh(exactly=steps == 1)

    @torch.no_grad()
    def predict(inputs, coords):
        found = [model(*tensors(own)) for own in all_features(inputs, coords)]
        return [own.double().numpy() * scale + shift for own in found]

    return cd.wrap(predict)


class SliceBlock(nn.Module):
    """Transolver's layer (Wu et al. 2024): attention among learned soft slices of the nodes."""

    def __init__(self, width, heads, slices):
        super().__init__()
        self.heads, size = heads, width // heads
        self.before, self.after = nn.LayerNorm(width), nn.LayerNorm(width)
        self.project, self.slice = nn.Linear(width, 2 * width), nn.Linear(size, slices)
        self.temperature = nn.Parameter(torch.full((heads,), 0.5))
        self.attend, self.merge = nn.Linear(size, 3 * size, bias=False), nn.Linear(width, width)
        self.mlp = nn.Sequential(nn.Linear(width, width), nn.GELU(), nn.Linear(width, width))
        nn.init.orthogonal_(self.slice.weight)

    def forward(self, x):
        projected = self.project(self.before(x)).unflatten(1, (2, self.heads, -1))
        keys, values = projected.permute(1, 2, 0, 3)
        weights = (self.slice(keys) / self.temperature[:, None, None]).softmax(-1)
        tokens = weights.mT @ values / (weights.sum(1)[..., None] + 1e-5)
        tokens = nn.functional.scaled_dot_product_attention(*self.attend(tokens).chunk(3, -1))
        x = x + self.merge((weights @ tokens).transpose(0, 1).flatten(1))
        return x + self.mlp(self.after(x))


class SliceAttention(nn.Module):
    def __init__(self, features, width, depth, heads, slices):
        super().__init__()
        self.layers = nn.Sequential(
            nn.Linear(features, 2 * width),
            nn.GELU(),
            nn.Linear(2 * width, width),
            *(SliceBlock(width, heads, slices) for _ in range(depth)),
            nn.LayerNorm(width),
            nn.Linear(width, 1),
        )

    def forward(self, values, nodes):
        return self.layers(values)[:, 0]


def slices(train, seed, seconds, width=48, depth=3, heads=2, count=32, batch=1, rate=3e-3, **more):
    def build(features, dimension):
        return SliceAttention(features, width, depth, heads, count)

    return trained(build, train, seed, seconds, batch, rate, **more)


def summed_by_segment(values, starts, reduction, use_scatter):
    """In place of GINO's own, which without the package torch_scatter is a loop in Python."""
    counts = starts.flatten().diff()
    owners, axis = torch.repeat_interleave(counts), values.ndim - 2
    sums = values.new_zeros(*values.shape[:axis], len(counts), values.shape[-1])
    sums = sums.index_add(axis, owners, values)
    return sums if reduction == "sum" else sums / counts.clamp_min(1)[:, None]


class Gino(nn.Module):
    """neuraloperator's GINO, small enough for a CPU, with radii of about a cell of its grid."""

    def __init__(self, features, dimension, side, width, reach):
        from neuralop.layers import integral_transform
        from neuralop.models import GINO

        super().__init__()
        integral_transform.segment_csr = summed_by_segment
        ticks = [torch.linspace(0, 1, side)] * dimension
        self.grid = torch.stack(torch.meshgrid(*ticks, indexing="ij"), dim=-1)
        self.model = GINO(
            features,
            1,
            gno_coord_dim=dimension,
            in_gno_radius=reach / (side - 1),
            out_gno_radius=reach / (side - 1),
            fno_in_channels=features,
            fno_n_modes=(min(side, 8),) * dimension,
            fno_hidden_channels=width,
            fno_n_layers=3,
            gno_embed_channels=4,
            in_gno_pos_embed_type="nerf",
            out_gno_pos_embed_type="nerf",
            in_gno_channel_mlp_hidden_layers=[32],
            out_gno_channel_mlp_hidden_layers=[64, 32],
            gno_use_open3d=False,
            gno_use_torch_scatter=False,
        )

    def forward(self, values, nodes):
        return self.model(nodes[None], self.grid[None], nodes[None], x=values[None])[0, :, 0]


def gino(train, seed, seconds, side=None, width=24, reach=1.1, batch=1, rate=8e-3, **more):
    def build(features, dimension):
        return Gino(features, dimension, side or (10 if dimension == 2 else 6), width, reach)

    return trained(build, train, seed, seconds, batch, rate, **more)
