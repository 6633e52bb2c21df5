"""The operator that a report asks."""

import numpy as np

import cdeeponet as cd
from cdeeponet.operators.remembering import remembering


def test_each_function_is_predicted_once_and_only_at_its_own_points():
    calls = []

    def model(inputs, coords):
        calls.append(len(inputs))
        return inputs[:, :1] * np.ravel(coords)

    inputs, x = np.random.default_rng(0).normal(size=(9, 2)), np.arange(4.0)
    data, operator = cd.OperatorData(inputs, x, np.zeros((9, 4))), remembering(cd.wrap(model))
    operator.predict(data[:5].query)
    operator.predict(data[5:].query)
    calls.clear()
    found = operator.predict(data[[7, 1, 5, 1]].query).center[..., 0]
    np.testing.assert_array_equal(found, inputs[[7, 1, 5, 1], :1] * x)
    calls.clear()
    operator.predict(data[[7, 1, 5]].query)
    assert not calls
    for other in ((inputs, x + 1), (inputs * (1 + 1e-12), x)):
        found = operator.predict(cd.OperatorData(*other, data.outputs).query).center[..., 0]
        np.testing.assert_array_equal(found, other[0][:, :1] * other[1])
