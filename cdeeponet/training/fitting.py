"""`fit`: from training functions to an operator."""

import math
import time
from dataclasses import replace
from importlib import metadata
from numbers import Real
from pathlib import Path

import numpy as np
import torch

from cdeeponet import registry, team
from cdeeponet.data.arrays import Array, chunks, whole_number
from cdeeponet.data.dataset import OperatorData, require_data
from cdeeponet.data.physics import Physics
from cdeeponet.data.scaling import Affine
from cdeeponet.data.sketch import Sketch
from cdeeponet.errors import DataError, SettingsError
from cdeeponet.files.paths import PathLike
from cdeeponet.interfaces.head import UncertaintyHead
from cdeeponet.interfaces.model import OperatorModel
from cdeeponet.interfaces.problem import Problem
from cdeeponet.operators.devices import choose_device, own_randomness
from cdeeponet.operators.operator import Operator
from cdeeponet.operators.origin import Origin, fingerprints_of
from cdeeponet.training.checkpoints import Checkpoint
from cdeeponet.training.frozen import Frozen
from cdeeponet.training.trainer import WINDOW, Trainer

_VALUES_A_SECOND = 2e6
"""Under a deadline, no more functions are held at a time than there is time to prepare."""


def fit(
    train: OperatorData,
    model: str | OperatorModel | Operator = "auto",
    head: str | UncertaintyHead = "scale",
    *,
    seed: int = 0,
    seconds: float | None = None,
    steps: int | None = None,
    batch_size: int | None = None,
    physics: Physics | Problem | None = None,
    device: str | None = None,
    progress: bool | None = None,
    checkpoints: PathLike | None = None,
) -> Operator:
    """Train an operator. Torch's global state is left as it was.

    Args:
        train: The training functions. A share of them is held out to decide when to stop.
        model: A name, a configured instance, or an operator to keep frozen under a new head.
        head: How the operator gets its spread; a name or a configured instance.
        seed: Without `seconds`, one seed gives one result on one machine.
        seconds: Train against the clock, for at most this long.
        steps: Gradient steps of each network, in place of the model's own setting.
        batch_size: Functions in each step, in place of the model's own setting.
        physics: An equation to add to the loss, or a problem that supplies one.
        device: "cpu", "cuda" or "cuda:N"; by default a GPU when there is one.
        progress: Whether to show a bar; by default when standard error is a terminal.
        checkpoints: A folder for the state of training, from which the same call resumes.
    """
    require_data(train, "train")
    frozen = model.origin.description if isinstance(model, Operator) else None
    model = Frozen(operator=model) if isinstance(model, Operator) else model
    model, head = registry.resolve(OperatorModel, model), registry.resolve(UncertaintyHead, head)
    if seconds is not None and not (isinstance(seconds, Real) and 0 < seconds < math.inf):
        raise SettingsError(f"seconds must be a positive number; got {seconds!r}.")
    trainer = Trainer(
        seed=whole_number(seed, "seed", least=0),
        device=choose_device(device),
        deadline=seconds and time.monotonic() + seconds,
        steps=None if steps is None else whole_number(steps, "steps"),
        batch_size=None if batch_size is None else whole_number(batch_size, "batch_size"),
        progress=progress if team.current().leads else False,
        window=min(WINDOW // (1 + train.on_disk), round(_VALUES_A_SECOND * (seconds or WINDOW))),
        physics=None if physics is None else _equation(physics, model, seed),
    )
    if len(np.unique(train.query.fingerprints)) < 2:
        raise DataError("Training needs at least 2 functions with different inputs.")
    trainer.seen.append(fingerprints_of(train))
    if trainer.physics:
        trainer.seen.append(trainer.physics.query.fingerprints)
    if checkpoints is not None:
        checkpoint = _checkpoint(Path(checkpoints), train, trainer).of(model, head, seconds)
        trainer = replace(trainer, checkpoint=checkpoint)
    sketch, units = Sketch.of(train.query), _channel_units(train)
    precise = torch.autocast(trainer.device.type, enabled=False)
    with own_randomness(trainer.device, trainer.seed), torch.enable_grad(), precise:
        operator = head.fit(model, train, trainer)
    operator.origin = Origin(
        f"{frozen or registry.name_of(model)} with the {registry.name_of(head)} head",
        np.unique(np.concatenate(trainer.seen)),
        trainer.notes,
        sketch,
        units,
        [(label, np.array(curve)) for label, curve in trainer.curves],
    )
    return operator


def _channel_units(train: OperatorData) -> Array:
    sample = train.block(slice(None, None, -(-len(train) // max(32, 2**20 // train.domain.size))))
    return Affine.standard(sample.values, (0, 1), sample.observed).scale


def _checkpoint(folder: Path, train: OperatorData, trainer: Trainer) -> Checkpoint:
    physics = trainer.physics and trainer.physics.weight
    setting = metadata.version("cdeeponet"), trainer.device.type, team.current().size, physics
    checkpoint = Checkpoint(folder).of(setting, trainer.seed, trainer.window, *trainer.seen)
    for data in filter(None, (train, train.low_fidelity)):
        checkpoint = checkpoint.of(data.query.fingerprints, data.domain.points)
        for rows in chunks(len(data), data.domain.size, 2**21):
            checkpoint = checkpoint.of((part := data.block(rows)).outputs, part.mask)
    return checkpoint


def _equation(physics: Physics | Problem, model: OperatorModel, seed: int) -> Physics:
    if not model.by_gradient:
        raise SettingsError(
            f"physics= adds to a loss, but {type(model).__name__} is not trained by gradient."
        )
    if isinstance(physics, Problem):
        # A spawned stream, which no seed given to `sample` can repeat.
        return physics.physics(np.random.default_rng(seed).spawn(1)[0])
    if not isinstance(physics, Physics):
        raise SettingsError(f"physics must be a Physics or a Problem; got {physics!r}.")
    return physics
