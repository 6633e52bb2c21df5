"""What a head or a model trains with: the seed, the budget and the device."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numpy as np
import torch

from cdeeponet import team
from cdeeponet.data.arrays import Array
from cdeeponet.data.dataset import OperatorData
from cdeeponet.data.physics import Physics
from cdeeponet.data.splitting import shuffled
from cdeeponet.errors import DataError
from cdeeponet.interfaces.head import UncertaintyHead
from cdeeponet.interfaces.model import Curve, Facts, Fit, OperatorModel
from cdeeponet.interfaces.settings import Training
from cdeeponet.operators.batch import Batch
from cdeeponet.operators.devices import own_randomness
from cdeeponet.operators.frame import Frame
from cdeeponet.operators.learned import Learned
from cdeeponet.operators.operator import Operator
from cdeeponet.operators.prediction import Prediction
from cdeeponet.training.checkpoints import Checkpoint
from cdeeponet.training.descent import Descent
from cdeeponet.training.job import Job
from cdeeponet.training.pace import Pace
from cdeeponet.training.penalty import Penalty

WINDOW = 2**24
_RUNS_IN_A_WINDOW = 32


@dataclass(frozen=True)
class Trainer:
    seed: int
    device: torch.device
    deadline: float | None = None
    """On the clock of `time.monotonic`; None when the work is counted in steps."""
    steps: int | None = None
    batch_size: int | None = None
    progress: bool | None = None
    physics: Physics | None = None
    needs_network: bool = False
    """Whether the head will go on with the `Job` of a single network."""
    label: str = "training"
    window: int = WINDOW
    """How many input and output values a stage may hold in memory."""
    checkpoint: Checkpoint | None = None
    seen: list[Array] = field(default_factory=list)
    """Fingerprints of every function that any stage has used, which calibration must avoid."""
    notes: dict[str, str] = field(default_factory=dict)
    """For the user, from any stage."""
    curves: list[tuple[str, Curve]] = field(default_factory=list)
    """Of each network that was trained, under the label of its stage."""

    def stage(self, label: str, share: float = 1.0) -> "Trainer":
        """A trainer for the next stage, which may use this share of the time that is left."""
        now = time.monotonic()
        deadline = self.deadline and now + share * (self.deadline - now)
        return replace(self, label=label, deadline=deadline)

    def seconds_left(self) -> float:
        if self.deadline is None:
            return math.inf
        return max(team.current().gather(self.deadline - time.monotonic())[0], 0)

    def room(self, data: OperatorData, share: float = 1.0) -> int:
        """How many such functions a window holds, or this share of one."""
        values = data.query.width + data.domain.size * data.channels
        return max(round(self.window * share / values), 32)

    def recipe(self, model: OperatorModel) -> Training:
        """The model's training settings, with the user's overrides."""
        given = {"steps": self.steps, "batch_size": self.batch_size}
        return model.training.model_copy(update={k: v for k, v in given.items() if v})

    def pace(self, steps: int) -> Pace:
        """Progress through a stage of `steps` steps, or of all its time if it has a deadline."""
        counted = self.deadline is None or self.steps is not None
        return Pace(steps if counted else None, self.deadline, self.label, self.progress)

    def hold_out(self, data: OperatorData, share: float) -> tuple[Array, Array]:
        """Rows to train on and rows to judge by: the same for the same data and seed."""
        count = len(data.representatives)
        if count < 2:
            raise DataError(
                "Training needs at least 2 functions with different inputs and clusters."
            )
        most = min(count - 1, max(1, self.room(data, 1 / 4) * count // len(data)))
        held = shuffled(data.units, self.seed) < np.clip(round(share * count), 1, most)
        return np.flatnonzero(~held), np.flatnonzero(held)

    def sample(self, data: OperatorData, rows: Array, number: int = 0) -> Array:
        """As many of these rows as a window holds, in random runs that read fast from a disk."""
        if len(rows) <= (room := self.room(data)):
            return rows
        runs = np.arange(len(rows)) // (-(-room // _RUNS_IN_A_WINDOW) if data.on_disk else 1)
        return np.sort(rows[np.argsort(shuffled(runs, self.seed + number), kind="stable")[:room]])

    def train(
        self,
        model: OperatorModel,
        head: UncertaintyHead,
        data: OperatorData,
        base: Operator | None = None,
        base_prediction: Prediction | None = None,
    ) -> Fit:
        """Train a new network by gradient on what `base` leaves, stopping on held-out functions.

        `base_prediction` stands in for the base's own where that has seen these functions.
        """
        recipe = self.recipe(model)
        trained, held = self.hold_out(data, recipe.held_out)

        def read(rows: Array) -> tuple[OperatorData, Prediction | None]:
            part = data.block(rows)
            if base_prediction is not None:
                return part, base_prediction.take(rows)
            return part, base.predict(part.query, clues=True) if base else None

        def window(number: int) -> Batch:
            return operator.ready(frame.labelled(*read(self.sample(data, trained, number))))

        frame = Frame.of(*(first := read(self.sample(data, trained))))
        labelled = frame.labelled(*first)
        del first
        facts = self._alike(lambda: model.study(labelled))
        operator = Learned(model, head, frame, facts, base, self.device)
        labelled = operator.ready(labelled)
        self.seen.append(data.query.fingerprints)
        penalty = None
        if self.physics:
            penalty = Penalty(self.physics, operator, data.channel_axis, recipe.batch_size)
        part, on_part = read(held)
        judged = operator.ready(frame.labelled(part, on_part))
        job = Job(operator, labelled, judged, recipe, penalty, window, len(trained))
        return self._fit(job, part)

    def resume(self, fit: Fit) -> Fit:
        """Train the network of an earlier `train` further, with this trainer's budget."""
        assert fit.job is not None and isinstance(fit.operator, Learned)
        job = replace(fit.job, recipe=self.recipe(fit.operator.model))
        start = {name: weights[0] for name, weights in fit.operator.weights.items()}
        return self._fit(job, fit.held, start)

    def descend(self, job: Job, start: Facts | None = None) -> Facts:
        """The weights of a network trained from `start` or anew; none for a closed form."""
        network = job.operator.new_network()
        if not list(network.parameters()):
            return {}
        if start:
            network.load_state_dict(start)
        seed = int(torch.randint(2**31, ()))
        with own_randomness(self.device):
            descent = Descent(job, network, seed, warm=bool(start))
            weights = descent.run(self.pace(job.recipe.steps), self.checkpoint)
        self.curves.append((self.label, descent.progress.curve))
        return {name: value.to(self.device) for name, value in weights.items()}

    def solve(
        self,
        model: OperatorModel,
        head: UncertaintyHead,
        data: OperatorData,
        base: Operator | None,
        study: Callable[[Batch], Facts],
    ) -> Learned:
        """A model that `study` fits in closed form, in float64 on the device, on all of `data`."""
        given = base.predict(data.query, clues=True) if base else None
        frame = Frame.of(data, given)
        self.seen.append(data.query.fingerprints)
        facts = self._alike(
            lambda: study(frame.labelled(data, given).to(self.device, torch.float64))
        )
        return Learned(model, head, frame, facts, base, self.device)

    def _alike(self, study: Callable[[], Facts]) -> Facts:
        """The same facts, and then the same random state, for every member of the team."""
        seed = int(torch.randint(2**31, ()))
        with own_randomness(self.device, seed):
            return team.current().leaders(lambda: {k: v.cpu() for k, v in study().items()})

    def _fit(self, job: Job, held: OperatorData, start: Facts | None = None) -> Fit:
        weights = self.descend(job, start)
        operator = job.operator.with_members([weights])
        curve = self.curves[-1][1] if weights else ()
        return Fit(operator, held, operator.predict(held.query, clues=True), job, curve)
