import numpy as np
import pytest

import cdeeponet as cd

KINDS = {
    "plain": lambda a: a,
    "constant": lambda a: 0 * a + 3,
    "zero": lambda a: 0 * a,
    "repeated": lambda a: a[np.arange(len(a)) // 3],
    "integer": lambda a: (50 * a).astype("i1"),
    "unsigned": lambda a: np.abs(50 * a).astype("u8"),
    "half": lambda a: (1e4 * a).astype("f2"),
    "flags": lambda a: a > 0,
    "tiny": lambda a: 1e-300 * a,
    "huge": lambda a: 1e300 * a,
    "offset": lambda a: 1e15 + a,
    "heavy": lambda a: np.exp(20 * a),
}
SHAPES = [(), (1,), (2,), (6,), (5, 5)]
HEADS = ["scale", "point", "prob", "quantile", "ensemble"]
GUARANTEES = ["pointwise", "per-location", "simultaneous"]


def cases():
    """Each kind as the input and as the output of each model, with the rest drawn at random."""
    rng = np.random.default_rng(0)

    def any_of(choices):
        return list(choices)[rng.integers(len(choices))]

    for model in ("auto", "deeponet", "kernel", "local", "gp"):
        for kind, output_kind in zip(KINDS, rng.permutation(list(KINDS)).tolist(), strict=True):
            shapes = (
                [any_of(SHAPES[3:])] * 2 if model == "local" else [any_of(SHAPES), any_of(SHAPES)]
            )
            yield model, kind, output_kind, *shapes, any_of(HEADS), any_of(GUARANTEES)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("case", list(cases()), ids=str)
def test_odd_data_gives_a_band_that_covers_new_functions(case):
    model, kind, output_kind, shape, output_shape, head, guarantee = case
    rng = np.random.default_rng(0)
    inputs = KINDS[kind](rng.normal(size=(900, *shape)).clip(-2, 2))
    outputs = KINDS[output_kind](rng.normal(size=(900, *output_shape)).clip(-2, 2))
    data = cd.OperatorData(inputs, None, outputs, equal_inputs="ties")
    train, cal, test = data.split(40, 430, 430)
    if len(np.unique(train.query.fingerprints)) == 1:  # the one case that is refused
        assert kind in ("constant", "zero", "offset")
        with pytest.raises(cd.DataError, match="at least 2 functions with different inputs"):
            cd.fit(train, model, head)
        return
    calibrated = cd.calibrate(cd.fit(train, model, head, steps=3), cal, guarantee=guarantee)
    band, metrics = calibrated.assess(test, alpha=0.2)
    assert np.isfinite([band.lower, band.center, band.upper]).all()
    assert (band.lower <= band.upper).all()
    assert metrics.promised_coverage > 0.7
