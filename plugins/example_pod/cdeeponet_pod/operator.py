from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import skops.io

import cdeeponet as cd

KERNELS = ["ConstantKernel", "Matern", "Product", "RBF", "Sum", "WhiteKernel"]
TRUSTED = [  # beyond what skops trusts, and never taken from the file
    "sklearn.tree._tree.Tree",
    "sklearn.ensemble._hist_gradient_boosting.predictor.TreePredictor",
    "sklearn.metrics._dist_metrics.EuclideanDistance64",
    "sklearn.neighbors._kd_tree.KDTree",
    "sklearn.neural_network._stochastic_optimizers.AdamOptimizer",
    *(f"sklearn.gaussian_process.kernels.{name}" for name in KERNELS),
]


@dataclass
class PODOperator(cd.Operator):
    estimator: Any
    points: cd.Array

    def predict(self, query: cd.Query) -> cd.Prediction:
        query.require_points(self.points)
        center = self.estimator.predict(query.flat())
        return cd.Prediction(center.reshape(len(query), query.domain.size, -1))

    def state(self) -> dict[str, Any]:
        estimator = np.frombuffer(skops.io.dumps(self.estimator), dtype=np.uint8)
        return {"estimator": estimator, "points": self.points}

    @classmethod
    def restore(cls, state: dict[str, Any], parts: list[cd.Operator], device: str | None) -> Self:
        return cls(skops.io.loads(state["estimator"].tobytes(), TRUSTED), state["points"])
