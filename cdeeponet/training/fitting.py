"""`fit`: from training functions to an operator."""

import copy
import math
import time
from dataclasses import replace
from importlib import metadata
from numbers import Real
from pathlib import Path

import numpy as np

from cdeeponet import registry
from cdeeponet.data.arrays import Array, whole_number
from cdeeponet.data.blocks import LARGE, MEDIUM, SMALL
from cdeeponet.data.dataset import OperatorData, require_data
from cdeeponet.data.divergence import Plausible
from cdeeponet.data.physics import Physics
from cdeeponet.data.scaling import Affine
from cdeeponet.data.schema import Schema
from cdeeponet.data.sketch import Sketch
from cdeeponet.data.timing import times_of
from cdeeponet.errors import DataError, PluginError, SettingsError, warn
from cdeeponet.interfaces.context import WINDOW, Budget, Context, NetworkOptions
from cdeeponet.interfaces.head import UncertaintyHead
from cdeeponet.interfaces.model import OperatorModel
from cdeeponet.interfaces.problem import Problem
from cdeeponet.networks.normaliser import Normaliser
from cdeeponet.networks.torch_state import choose_device, plain_torch
from cdeeponet.operators.blend import Blend
from cdeeponet.operators.forecast import Forecast
from cdeeponet.operators.operator import Operator, checked_prediction
from cdeeponet.operators.origin import Origin, fingerprints_of
from cdeeponet.operators.reference import OnReferenceMesh, ReferenceMesh
from cdeeponet.parallel import current_group
from cdeeponet.paths import PathLike
from cdeeponet.training.checkpoints import Checkpoint
from cdeeponet.training.frozen import Frozen
from cdeeponet.training.routes import fit_on_all, having_seen
from cdeeponet.training.speed import seconds_of
from cdeeponet.training.spread_fitting import fit_center_then_spread

_SHARE_FOR_STANDARDISING = 0.04
"""Of a budget of seconds, for one window. Every stage standardises its own."""


def fit(
    train: OperatorData,
    model: str | OperatorModel | Operator = "auto",
    head: str | UncertaintyHead = "scale",
    *,
    seed: int = 0,
    seconds: float | None = None,
    steps: int | None = None,
    batch_size: int | None = None,
    alpha: float = 0.05,
    physics: Physics | Problem | None = None,
    device: str | None = None,
    progress: bool | None = None,
    checkpoints: PathLike | None = None,
) -> Operator:
    """Train an operator. Torch's global state is left as it was.

    Args:
        train: The training functions. A share of them is held out to decide when to stop. Any
            that diverged are left out, with a warning.
        model: A name, a configured instance, or an operator to keep frozen under a new head.
        head: How the operator gets its spread; a name or a configured instance.
        seed: Without `seconds`, one seed gives one result on one machine.
        seconds: Train against the clock, for at most this long.
        steps: Gradient steps of each network, in place of the model's own setting.
        batch_size: Functions in each step, in place of the model's own setting.
        alpha: The miss rate for which the model is chosen and the spread is trained. The
            calibrated band is valid at every other one too.
        physics: An equation to add to the loss, or a problem that supplies one.
        device: "cpu", "cuda" or "cuda:N"; by default a GPU when there is one.
        progress: Whether to show a bar; by default when standard error is a terminal.
        checkpoints: A folder for the state of training, from which the same call resumes.
    """
    require_data(train, "train")
    if seconds is not None and not (isinstance(seconds, Real) and 0 < seconds < math.inf):
        raise SettingsError(f"seconds must be a positive number; got {seconds!r}.")
    if not (isinstance(alpha, Real) and 0 < alpha < 1):
        raise SettingsError(f"alpha must lie between 0 and 1; got {alpha!r}.")
    if isinstance(model, Operator):
        train = train.aligned_to(model.origin.schema)
        name, model = model.own_origin.description, Frozen(operator=model)
    else:
        name = registry.name_of(model := registry.resolve(OperatorModel, model))
    head = registry.resolve(UncertaintyHead, head).for_alpha(float(alpha))
    seed, chosen = whole_number(seed, "seed", least=0), choose_device(device)
    context = Context(
        budget=Budget(
            deadline=seconds and time.monotonic() + seconds,
            steps=None if steps is None else whole_number(steps, "steps"),
        ),
        name=name,
        seed=seed,
        split_seed=seed,
        device=str(chosen),
        alpha=float(alpha),
        progress=progress if current_group().is_main else False,
        networks=NetworkOptions(
            physics=None if physics is None else _equation(physics, seed, train),
            batch_size=None if batch_size is None else whole_number(batch_size, "batch_size"),
        ),
    )
    given, plausible = train, Plausible.of(train)
    train, notes = _without_diverged(train, plausible)
    if len(np.unique(train.query.fingerprints)) < 2:
        raise DataError("Training needs at least 2 functions with different inputs.")
    with plain_torch(chosen, gradients=True):
        checkpoint = None
        if checkpoints is not None:
            checkpoint = _checkpoint(Path(checkpoints), train, context)
            checkpoint = checkpoint.depending_on(model, head, seconds)
            context = context.with_networks(
                checkpoint_folder=checkpoint.folder, checkpoint_key=checkpoint.key
            )
        window = _window(train, seconds, context, checkpoint)
        context = replace(context, budget=replace(context.budget, window=window))
        sketch, units = Sketch.of(train.query), _channel_units(train)
        if _needs_a_reference_mesh(model, train, context):
            reference = ReferenceMesh.of(train)
            operator = _fit_with_head(model, head, reference.data(train), context)
            operator = OnReferenceMesh(reference, operator)
        else:
            operator = _fit_with_head(model, head, train, context)
    if train.evolution:
        operator = Forecast(operator, train.evolution, times_of(train.domain).copy())
    operator = having_seen(operator, given, context)
    stages = [part.own_origin for part in reversed(operator.components)]
    return operator.with_origin(
        Origin(
            description=f"{name} with the {registry.name_of(head)} head",
            seen=operator.origin.seen,
            notes={key: note for stage in stages for key, note in stage.notes.items()} | notes,
            sketch=sketch,
            channel_units=units,
            curves=[curve for stage in stages for curve in stage.curves],
            schema=Schema.of(given),
            plausible=None if train.evolution else plausible,  # later states may be far larger
        )
    )


def _without_diverged(
    train: OperatorData, plausible: Plausible | None
) -> tuple[OperatorData, dict[str, str]]:
    """Also a note that names them. One such run would set every scale, and ruin the model."""
    if (low := train.low_fidelity) is not None:
        train = copy.copy(train)
        train.low_fidelity = _without_diverged(low, Plausible.of(low))[0]
    if plausible is None or not (diverged := plausible.diverged(train)).any():
        return train, {}
    runs = train.named(diverged)
    warn(f"Left out of training, as values far beyond the others' show divergence: {runs}.")
    return train[~diverged], {"Diverged, and not trained on": runs}


def _needs_a_reference_mesh(model: OperatorModel, train: OperatorData, context: Context) -> bool:
    """Whether only the nodes move, and the model would otherwise not see that they do."""
    meshes = train.domain.meshes
    has_other_points = train.low_fidelity is not None or context.networks.physics is not None
    return bool(meshes and meshes.shared_cells) and not (model.reads_meshes or has_other_points)


def _fit_with_head(
    model: OperatorModel, head: UncertaintyHead, train: OperatorData, context: Context
) -> Operator:
    """Together with the model where that is a network, and after it where it is not."""
    if head.has_own_fit:
        operator = head.fit(model, train, context)
        if not isinstance(operator, Operator):
            raise PluginError(f"{type(head).__name__}.fit must give an Operator.")
        return operator
    if head.has_spread and not (head.joint and model.by_gradient):
        return fit_center_then_spread(head, model, train, context)
    operator = fit_on_all(model, train, context.with_networks(head=head))
    if not model.has_own_fit:
        return operator
    gives_spread = checked_prediction(operator, train.block(slice(1)).query).below is not None
    if head.has_spread and not gives_spread:
        raise PluginError(
            f"{type(model).__name__} says that it is trained by_gradient, but its fit ends in no "
            "network that was trained under the context it was given."
        )
    return Blend([operator], [1]) if gives_spread and not head.has_spread else operator


def _window(
    train: OperatorData, seconds: float | None, context: Context, checkpoint: Checkpoint | None
) -> int:
    """How many values a stage holds: under a deadline, no more than there is time to prepare."""
    most = WINDOW // 2 if train.on_disk else WINDOW  # reading needs room of its own
    row_size = train.query.width + train.row_size
    if seconds is None or len(train) * row_size <= MEDIUM:
        return most
    if checkpoint and (found := checkpoint.read()):  # a resumed fit must take the same functions
        return int(found[0]["window"])
    sample = train.block(slice(max(2, SMALL // row_size)))
    needed = context.once(lambda: seconds_of(lambda: Normaliser.of(sample).labelled(sample)))
    window = min(most, round(_SHARE_FOR_STANDARDISING * seconds / needed * len(sample) * row_size))
    if checkpoint:
        checkpoint.write({"window": window}, [])
    return window


def _channel_units(train: OperatorData) -> Array:
    functions = max(32, LARGE // 2 // (train.domain.size + train.domain.mesh_size))
    sample = train.block(slice(None, None, math.ceil(len(train) / functions)))
    return Affine.standard(sample.values, (0, 1), sample.observed).scale


def _checkpoint(folder: Path, train: OperatorData, context: Context) -> Checkpoint:
    """Named by the data, and by the circumstances that no single descent can see."""
    version, processes = metadata.version("cdeeponet"), current_group().size
    checkpoint = Checkpoint(folder).depending_on(
        (version, context.device.partition(":")[0], processes, context.seed, context.alpha),
        fingerprints_of(train),
    )
    if physics := context.networks.physics:
        checkpoint = checkpoint.depending_on(physics.weight, physics.query.fingerprints)
    for data in filter(None, (train, train.low_fidelity)):
        points = None if data.domain.meshes else data.domain.points  # which the fingerprints hold
        checkpoint = checkpoint.depending_on(data.query.fingerprints, points)
        for block in data.blocks():
            checkpoint = checkpoint.depending_on(block.outputs, block.mask)
    return checkpoint


def _equation(physics: Physics | Problem, seed: int, train: OperatorData) -> Physics:
    if isinstance(physics, Problem):
        # A spawned stream, which no seed given to `sample` can repeat.
        return physics.physics(np.random.default_rng(seed).spawn(1)[0])
    if not isinstance(physics, Physics):
        raise SettingsError(f"physics must be a Physics or a Problem; got {physics!r}.")
    if train.query.labels:
        physics = copy.copy(physics)
        physics.query = Schema.of(train).aligned_query(physics.query)
    return physics
