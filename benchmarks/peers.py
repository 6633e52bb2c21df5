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

    def scaled(values, like):
        return ((values - like.mean()) / like.std()).astype("f4")

    pair, targets = (scaled(u, u), x), scaled(y, y)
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

    model.train(iterations=10**9, display_every=10**9, callbacks=[Clock()], verbose=0)

    def predict(inputs, coords):
        flat = inputs.reshape(len(inputs), -1)
        return model.predict((scaled(flat, u), x)).astype("f8") * y.std() + y.mean()

    return cd.wrap(predict)
