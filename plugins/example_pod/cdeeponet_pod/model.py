from pydantic import Field, InstanceOf, PositiveInt
from sklearn.base import BaseEstimator, clone
from sklearn.compose import TransformedTargetRegressor
from sklearn.decomposition import PCA
from sklearn.ensemble import ExtraTreesRegressor
from sklearn.multioutput import MultiOutputRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import cdeeponet as cd
from cdeeponet_pod.operator import PODOperator


class POD(cd.OperatorModel):
    """Proper orthogonal decomposition of the outputs, with a regressor for each mode."""

    regressor: InstanceOf[BaseEstimator] = Field(default_factory=lambda: ExtraTreesRegressor(30))
    modes: PositiveInt = 8

    def suits(self, data: cd.OperatorData) -> bool:
        return data.domain.shared and not data.masked

    def fit(self, data: cd.OperatorData, context: cd.Context) -> cd.Operator:
        if not self.suits(data):
            raise cd.SettingsError("POD needs every function observed on one whole grid.")
        outputs = data.values.reshape(len(data), -1)
        modes = make_pipeline(StandardScaler(), PCA(min(self.modes, *outputs.shape)))
        each_mode = make_pipeline(StandardScaler(), MultiOutputRegressor(clone(self.regressor)))
        estimator = TransformedTargetRegressor(each_mode, transformer=modes, check_inverse=False)
        seeds = [name for name in estimator.get_params() if name.endswith("random_state")]
        estimator.set_params(**dict.fromkeys(seeds, context.seed))
        return PODOperator(estimator.fit(data.query.flat(), outputs), data.domain.points)
