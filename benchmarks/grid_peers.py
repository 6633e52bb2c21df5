"""Other models for large grids and trajectories, each from training data to an operator."""

import time

import numpy as np
import torch
from torch import nn

import cdeeponet as cd


def trained(model, inputs, targets, seconds, batch, rate):
    """By the relative L2 loss, AdamW and cosine decay, as in neuraloperator's examples."""
    optimizer, start = torch.optim.AdamW(model.parameters(), rate, weight_decay=1e-4), time.time()
    while (done := (time.time() - start) / seconds) < 1:
        optimizer.param_groups[0]["lr"] = rate * min(1, done / 0.02) * np.cos(np.pi / 2 * done) ** 2
        rows = torch.randint(len(inputs), (batch,))
        errors = (model(inputs[rows]) - targets[rows]).flatten(1).norm(dim=1)
        optimizer.zero_grad()
        (errors / targets[rows].flatten(1).norm(dim=1)).mean().backward()
        optimizer.step()
    return model.eval()


def as_function(model, inputs, outputs, seconds, batch, rate):
    """On standardised `(N, *grid)` arrays."""
    (shift, scale), (mean, deviation) = ((own.mean(), own.std()) for own in (inputs, outputs))

    def tensor(values):
        return torch.tensor(values, dtype=torch.float32)[:, None]

    standardised = tensor((inputs - shift) / scale), tensor((outputs - mean) / deviation)
    trained(model, *standardised, seconds, batch, rate)

    @torch.no_grad()
    def predict(given, coords=None):
        parts = tensor((given - shift) / scale).split(max(1, 2**17 // given[0].size))
        return torch.cat(list(map(model, parts)))[:, 0].double().numpy() * deviation + mean

    return predict


def fno_for(grid, seed):
    from neuralop.models import FNO

    torch.manual_seed(seed)
    modes, width = {1: (32, 32), 2: (24, 16), 3: (10, 12)}[len(grid)]
    return FNO(n_modes=(modes,) * len(grid), in_channels=1, out_channels=1, hidden_channels=width)


def batch_for(grid):
    return int(np.clip(2**13 // np.prod(grid), 1, 16))


def fno(train, seed, seconds, rate=8e-3):
    grid = train.shape[1:]
    model = fno_for(grid, seed)
    return cd.wrap(as_function(model, train.inputs, train.outputs, seconds, batch_for(grid), rate))


class UNet(nn.Module):
    """Two convolutions at each scale on the way down, and two on the way up."""

    def __init__(self, grid, inputs, width, finest):
        super().__init__()
        convolution, upward = [
            (nn.Conv2d, nn.ConvTranspose2d),
            (nn.Conv3d, nn.ConvTranspose3d),
        ][len(grid) - 2]

        def pair(inputs):
            first, second = (convolution(own, width, 3, padding=1) for own in (inputs, width))
            return nn.Sequential(first, nn.GELU(), second, nn.GELU())

        self.before, self.coarser = pair(inputs), None
        if min(grid) > 4:
            wider = min(2 * width, 4 * finest)
            self.down, self.after = convolution(width, wider, 3, 2, 1), pair(2 * width)
            self.coarser = UNet([-(-n // 2) for n in grid], wider, wider, finest)
            self.up = upward(wider, width, 2, 2)

    def forward(self, x):
        x = self.before(x)
        if self.coarser is None:
            return x
        coarse = self.up(self.coarser(self.down(x)))[(..., *map(slice, x.shape[2:]))]
        return x + self.after(torch.cat([x, coarse], dim=1))


class WithPosition(nn.Module):
    def __init__(self, grid, width):
        super().__init__()
        lines = (torch.linspace(-1, 1, n) for n in grid)
        self.position = torch.stack(torch.meshgrid(*lines, indexing="ij"))
        self.unet, self.last = UNet(grid, 1 + len(grid), width, width), nn.Linear(width, 1)

    def forward(self, x):
        x = torch.cat([x, self.position.expand(len(x), *self.position.shape)], dim=1)
        x = x.movedim(1, -1).contiguous().movedim(-1, 1)  # channels last, which is quicker
        return self.last(self.unet(x).movedim(1, -1)).movedim(-1, 1)


def unet(train, seed, seconds, rate=2e-3, width=16):
    torch.manual_seed(seed)
    grid = train.shape[1:]
    model = WithPosition(grid, width // (len(grid) - 1))
    batch = max(batch_for(grid), len(grid) - 1)  # torch convolves one small volume slowly
    return cd.wrap(as_function(model, train.inputs, train.outputs, seconds, batch, rate))


def rolled_out_fno(train, seed, seconds, rate=8e-3):
    """It learns the change between every two consecutive states."""
    states = np.concatenate([train.inputs[:, None], train.outputs], axis=1)
    grid = states.shape[2:]
    before, changes = states[:, :-1].reshape(-1, *grid), np.diff(states, axis=1).reshape(-1, *grid)
    change = as_function(fno_for(grid, seed), before, changes, seconds, batch_for(grid), rate)

    def predict(state, coords):
        found = [state := state + change(state) for _ in coords[0]]
        return np.stack(found, axis=1)

    return cd.wrap(predict)
