import numpy as np
import pytest
from helpers import noisy

import cdeeponet as cd

U = np.arange(12.0).reshape(4, 3)
AXIS = np.linspace(0, 1, 4)


@pytest.mark.parametrize(
    ("coords", "shape", "layout", "dimension"),
    [
        (None, (4,), (4, 1, 1), 1),
        (None, (4, 5, 6), (4, 30, 1), 2),
        (AXIS, (4, 4), (4, 4, 1), 1),
        (AXIS, (4, 4, 3), (4, 4, 3), 1),
        (np.eye(4), (4, 4), (4, 4, 1), 4),
        ((AXIS, AXIS[:3]), (4, 4, 3, 2), (4, 12, 2), 2),
        (np.ones((4, 4, 2)), (4, 4), (4, 4, 1), 2),
    ],
)
def test_every_shape_has_one_layout(coords, shape, layout, dimension):
    outputs = np.ones(shape)
    data = cd.OperatorData(U, coords, outputs)
    assert (data.values.shape, data.domain.dimension) == (layout, dimension)
    assert data.inputs is U
    assert data.outputs is outputs
    np.testing.assert_equal(data.coords, coords)


def with_value(array, index, value):
    array = array.copy()
    array[index] = value
    return array


@pytest.mark.parametrize(
    ("inputs", "coords", "outputs", "options", "message"),
    [
        (with_value(U, (2, 1), np.nan), None, U, {}, r"inputs has NaN at index \(2, 1\)"),
        (U, None, with_value(U, (3, 0), np.inf), {}, r"infinite value at index \(3, 0\)"),
        (U, None, with_value(U, (3, 0), np.nan), {"mask": U > 0}, r"NaN at index \(3, 0\)"),
        (U, None, U[:3], {}, r"4 functions, but outputs has shape \(3, 3\)"),
        (U, AXIS, U, {}, r"shape \(4, 3\), but coords has \(4,\)"),
        (U, AXIS, np.ones((4, 2, 4)), {}, "Axis 1 seems to hold the channels"),
        (U, np.ones((2, 3, 1)), U, {}, "per function"),
        (U, with_value(np.ones((4, 3, 1)), (1, 2), np.nan), U, {}, r"coords has NaN .*\(1, 2, 0\)"),
        ({"a": U, "b": U[:2]}, None, U, {}, "same number of functions"),
        (U, None, U, {"mask": U[:, :2] > 0}, "mask has shape"),
        (U, None, U, {"mask": U > 2}, "function 0 with no observed value"),
        (U, None, U, {"sensors": AXIS}, "sensors has"),
        (U, None, U * 1j, {}, "complex"),
        (U, None, [[1], [1, 2], [1], [1]], {}, "mask="),
        (U.astype(str), None, U, {}, "must hold numbers"),
    ],
)
def test_bad_arrays_name_their_cause(inputs, coords, outputs, options, message):
    with pytest.raises(cd.DataError, match=message):
        cd.OperatorData(inputs, coords, outputs, **options)


def test_a_masked_array_brings_its_mask():
    data = cd.OperatorData(U, None, np.ma.masked_equal(U, 4.0))
    assert data.observed.sum() == 11


@pytest.mark.parametrize("sizes", [(0.6, 0.2, 0.2), (30, 10, 10), (30, 0.2, 0.2)])
def test_split_deals_out_every_function_once(sizes):
    data = noisy(50)
    parts = data.split(*sizes, seed=3)
    assert [len(part) for part in parts] == [30, 10, 10]
    pairs = {(p.inputs[i, 0], p.outputs[i, 0]) for p in parts for i in range(len(p))}
    assert pairs == set(zip(data.inputs[:, 0], data.outputs[:, 0], strict=True))


def test_split_keeps_repeated_inputs_on_one_side():
    left, right = noisy(20)[np.tile(np.arange(20), 3)].split(0.5, 0.5)
    assert len(left) == len(right) == 30
    assert not set(left.inputs[:, 0]) & set(right.inputs[:, 0])


def test_split_can_cut_in_order():
    data = noisy(10)
    np.testing.assert_array_equal(data.split(6, 4, shuffle=False)[1].inputs, data.inputs[6:])


@pytest.mark.parametrize("sizes", [(0.8, 0.8), (8, 8), (0.99, 0.01), (), (-1, 2)])
def test_impossible_splits_are_refused(sizes):
    with pytest.raises(cd.SettingsError):
        noisy(10).split(*sizes)
