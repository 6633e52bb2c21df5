"""`fit`: from training functions to an operator."""

import math
import time
from numbers import Real

import numpy as np
import torch

from cdeeponet import registry
from cdeeponet.data.arrays import whole_number
from cdeeponet.data.dataset import OperatorData, require_data
from cdeeponet.errors import DataError, SettingsError
from cdeeponet.interfaces.head import UncertaintyHead
from cdeeponet.interfaces.model import OperatorModel
from cdeeponet.operators.devices import choose_device
from cdeeponet.operators.operator import Operator, Origin
from cdeeponet.training.trainer import Trainer


def fit(
    train: OperatorData,
    model: str | OperatorModel = "deeponet",
    head: str | UncertaintyHead = "scale",
    *,
    seed: int = 0,
    seconds: float | None = None,
    steps: int | None = None,
    batch_size: int | None = None,
    device: str | None = None,
    progress: bool | None = None,
) -> Operator:
    """Train an operator. Torch's global state is left as it was.

    Args:
        train: The training functions. A share of them is held out to decide when to stop.
        model: A name or a configured instance.
        head: How the operator gets its spread; a name or a configured instance.
        seed: Without `seconds`, one seed gives one result on one machine.
        seconds: Train against the clock, for at most this long.
        steps: Gradient steps of each network, in place of the model's own setting.
        batch_size: Functions in each step, in place of the model's own setting.
        device: "cpu", "cuda" or "cuda:N"; by default a GPU when there is one.
        progress: Whether to show a bar; by default when standard error is a terminal.
    """
    require_data(train, "train")
    model, head = registry.resolve(OperatorModel, model), registry.resolve(UncertaintyHead, head)
    if seconds is not None and not (isinstance(seconds, Real) and 0 < seconds < math.inf):
        raise SettingsError(f"seconds must be a positive number; got {seconds!r}.")
    trainer = Trainer(
        seed=whole_number(seed, "seed", least=0),
        device=choose_device(device),
        deadline=seconds and time.monotonic() + seconds,
        steps=None if steps is None else whole_number(steps, "steps"),
        batch_size=None if batch_size is None else whole_number(batch_size, "batch_size"),
        progress=progress,
    )
    seen = np.unique(train.query.fingerprints)
    if len(seen) < 2:
        raise DataError("Training needs at least 2 functions with different inputs.")
    gpus = range(torch.cuda.device_count())
    with torch.random.fork_rng(devices=gpus), torch.enable_grad():
        torch.manual_seed(seed)
        operator = head.fit(model, train, trainer)
    description = f"{registry.name_of(model)} with the {registry.name_of(head)} head"
    operator.origin = Origin(description, seen)
    return operator
