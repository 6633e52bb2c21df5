"""Other libraries' models, each as a function from training data to an operator."""

import os
import time

import numpy as np

import cdeeponet as cd


def deepxde(train: cd.OperatorData, seed: int, seconds: float) -> cd.Operator:
    """DeepXDE's DeepONet: ReLU 3 x 128, standardised data, Adam with a decaying rate."""
    os.environ["DDE_BACKEND"] = "pytorch"
    import deepxde as dde

    dde.config.set_random_seed(seed)
    u, y, x = train.query.flat(), train.values[..., 0], train.domain.points[0]
    x = ((x - x.min(0)) / np.ptp(x, axis=0) * 2 - 1).astype("f4")

    shift, scale = u.mean(), u.std()
    pair = (((u - shift) / scale).astype("f4"), x)
    targets = ((y - y.mean()) / y.std()).astype("f4")
    data = dde.data.TripleCartesianProd(pair, targets, (pair[0][:2], x), targets[:2])
    branch, trunk = ([size, 128, 128, 128] for size in (u.shape[1], x.shape[1]))
    model = dde.Model(data, dde.nn.DeepONetCartesianProd(branch, trunk, "relu", "Glorot normal"))
    model.compile("adam", lr=1e-3, verbose=0)
    start = time.monotonic()

    class Clock(dde.callbacks.Callback):
        def on_epoch_end(self):
            left = 1 - (time.monotonic() - start) / seconds
            model.opt.param_groups[0]["lr"] = 1e-3 * max(left, 0)
            model.stop_training = left <= 0

    batch = None if y.size < 300_000 else 64
    model.train(
        iterations=10**9, batch_size=batch, display_every=10**9, callbacks=[Clock()], verbose=0
    )

    def predict(inputs, coords):
        flat = inputs.reshape(len(inputs), -1)
        return (
            model.predict((((flat - shift) / scale).astype("f4"), x)).astype("f8") * y.std()
            + y.mean()
        )

    return cd.wrap(predict)


def fno(train: cd.OperatorData, seed: int, seconds: float) -> cd.Operator:
    """neuraloperator's FNO as in its Darcy example: relative L2 loss, AdamW, cosine decay.

    Output axes that the input lacks, such as time, are predicted as channels.
    """
    import torch
    from neuralop import LpLoss
    from neuralop.models import FNO

    torch.manual_seed(seed)
    u, y = train.inputs.astype("f8"), train.outputs
    extra = None if y.ndim == u.ndim else 2 if y.shape[1] == u.shape[1] else 1
    grid = y.shape[1:] if extra is None else u.shape[1:]
    targets = y[:, None] if extra is None else np.moveaxis(y, extra, 1)
    targets = torch.tensor((targets - y.mean()) / y.std(), dtype=torch.float32)
    # A long input, such as a spectrum, is folded into channels on the output grid.
    fold = -(-u[0].size // int(np.prod(grid)))

    def tensor(inputs):
        flat = ((inputs - u.mean()) / u.std()).reshape(len(inputs), -1)
        flat = np.pad(flat, ((0, 0), (0, fold * int(np.prod(grid)) - flat.shape[1])))
        return torch.tensor(flat, dtype=torch.float32).view(len(inputs), fold, *grid)

    modes = tuple(min(size, 32 if len(grid) == 1 else 12) for size in grid)
    width = 32 if len(grid) == 1 else 24
    model = FNO(
        n_modes=modes, in_channels=fold, out_channels=targets.shape[1], hidden_channels=width
    )
    optimizer = torch.optim.AdamW(model.parameters(), lr=8e-3, weight_decay=1e-4)
    inputs, loss, start = tensor(u), LpLoss(d=len(grid), p=2), time.monotonic()
    while (done := (time.monotonic() - start) / seconds) < 1:
        optimizer.param_groups[0]["lr"] = 8e-3 * min(1, done / 0.02) * np.cos(np.pi / 2 * done) ** 2
        rows = torch.randperm(len(inputs))[: 16 if inputs[0, 0].numel() < 500 else 8]
        optimizer.zero_grad()
        loss(model(inputs[rows]), targets[rows]).backward()
        optimizer.step()

    @torch.no_grad()
    def predict(given, coords):
        found = torch.cat([model(part) for part in tensor(given).split(64)]).double().numpy()
        return (found[:, 0] if extra is None else np.moveaxis(found, 1, extra)) * y.std() + y.mean()

    return cd.wrap(predict)


def kernel_ridge(train: cd.OperatorData, seed: int, seconds: float) -> cd.Operator:
    """scikit-learn's RBF kernel ridge, with a 4-fold search over 42 settings."""
    from sklearn.decomposition import PCA
    from sklearn.kernel_ridge import KernelRidge
    from sklearn.metrics.pairwise import euclidean_distances
    from sklearn.model_selection import GridSearchCV

    u, y = train.query.flat(), train.values[..., 0]
    mean, centre = u.mean(0), y.mean(0)
    size = np.linalg.norm(u - mean) / len(u) ** 0.5
    squares = euclidean_distances((u - mean) / size, squared=True)
    # Searching on the outputs' leading components and on precomputed kernels only saves time.
    leading = PCA(min(32, *y.shape), random_state=seed).fit_transform(y)
    searches = {
        gamma: GridSearchCV(
            KernelRidge(kernel="precomputed"),
            {"alpha": [1e-13, 1e-10, 1e-7, 1e-5, 1e-3, 1e-2, 1e-1]},
            cv=4,
            scoring="neg_mean_squared_error",
            refit=False,
        ).fit(np.exp(-gamma * squares), leading)
        for gamma in (1e-3, 1e-2, 0.05, 0.2, 1, 4)
    }
    gamma = max(searches, key=lambda g: searches[g].best_score_)
    model = KernelRidge(kernel="rbf", gamma=gamma, **searches[gamma].best_params_)
    model.fit((u - mean) / size, y - centre)
    return cd.wrap(
        lambda given, _: model.predict((given.reshape(len(given), -1) - mean) / size) + centre
    )
