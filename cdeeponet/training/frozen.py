"""An operator that exists already, in the place of a model."""

import numpy as np
from pydantic import InstanceOf

from cdeeponet.data.dataset import OperatorData
from cdeeponet.errors import DataError
from cdeeponet.interfaces.head import UncertaintyHead
from cdeeponet.interfaces.model import Fit, OperatorModel
from cdeeponet.operators.blend import Blend
from cdeeponet.operators.operator import Operator
from cdeeponet.training.trainer import Trainer


class Frozen(OperatorModel):
    """Nothing to train: every function that it has not seen is a sample of its errors."""

    operator: InstanceOf[Operator]

    @property
    def by_gradient(self) -> bool:
        return False

    def fit(
        self,
        data: OperatorData,
        head: UncertaintyHead,
        trainer: Trainer,
        base: Operator | None = None,
    ) -> Fit:
        unseen = ~self.operator.origin.has_seen(data.query)
        if not unseen.any():
            raise DataError(
                "The frozen operator was trained on all of these functions, where its errors are "
                "too small to learn from. Fit the head on functions that it has not seen."
            )
        trainer.seen.append(self.operator.origin.seen)
        held = data.block(trainer.sample(data, np.flatnonzero(unseen))[: trainer.room(data, 1 / 2)])
        center = Blend([self.operator], np.ones((1, 1)))
        prediction = center.predict(held.query, clues=True)
        held.require_channels(prediction.center.shape[2])
        return Fit(center, held, prediction)
