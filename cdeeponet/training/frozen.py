"""An operator that exists already, in the place of a model."""

import numpy as np
from pydantic import InstanceOf

from cdeeponet.data.dataset import OperatorData
from cdeeponet.errors import DataError
from cdeeponet.interfaces.context import Context
from cdeeponet.interfaces.model import OperatorModel, Validated
from cdeeponet.operators.blend import Blend
from cdeeponet.operators.operator import Operator


class Frozen(OperatorModel):
    """What `fit` makes of an operator that is given as its model.

    There is nothing to train, so every function that it has not seen is a sample of its errors.
    """

    validates_itself = True
    reads_meshes = True  # as far as its operator does

    operator: InstanceOf[Operator]

    def fit(self, data: OperatorData, context: Context) -> Validated:
        unseen = np.flatnonzero(~self.operator.origin.has_seen(data.query))
        if not len(unseen):
            raise DataError(
                "The frozen operator was trained on all of these functions, where its errors are "
                "too small to learn from. Fit the head on functions that it has not seen."
            )
        held_out = data.block(context.window(data, unseen)[: context.budget.room_for(data, 1 / 2)])
        center = Blend([self.operator], [1])
        prediction = center.predict_with_features(held_out.query)
        held_out.require_channels(prediction.center.shape[2])
        return Validated(center, held_out, prediction)
