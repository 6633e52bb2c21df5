"""Settings of training that follow the size of the data."""

from typing import Any, TypeVar

import cdeeponet as cd

Model = TypeVar("Model", bound=cd.OperatorModel)


def with_training(model: Model, **changes: Any) -> Model:
    """A copy with these settings of its training, unless the user has given any."""
    if "training" in model.model_fields_set:
        return model
    return model.model_copy(update={"training": model.training.model_copy(update=changes)})
