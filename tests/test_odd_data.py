import warnings

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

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
arrays = st.tuples(st.sampled_from(list(KINDS)), st.sampled_from([(), (1,), (2,), (6,), (5, 5)]))


def test_odd_data_gives_a_valid_band_or_an_error_of_ours(tmp_path):
    bands = []

    @settings(max_examples=50)
    @given(
        arrays,
        arrays,
        st.sampled_from([60, 24, 6]),
        st.sampled_from(["auto", "auto", "deeponet", "kernel", "local"]),
        st.sampled_from(["scale", "scale", "point", "prob", "quantile", "ensemble"]),
        st.sampled_from(["pointwise", "per-location", "simultaneous"]),
    )
    def check(inputs, outputs, n, model, head, guarantee):
        rng = np.random.default_rng(0)
        u, y = (
            KINDS[kind](rng.normal(size=(n, *shape)).clip(-2, 2))
            for kind, shape in (inputs, outputs)
        )
        try:
            train, cal = cd.OperatorData(u, None, y).split(0.5, 0.5)
            calibrated = cd.calibrate(cd.fit(train, model, head, steps=3), cal, guarantee=guarantee)
            band, metrics = calibrated.assess(cal, alpha=0.4)
        except cd.CdeeponetError:
            return
        assert np.isfinite(band.center).all() and (band.lower <= band.upper).all()
        assert metrics.promised_coverage >= 0.6  # on the calibration functions, for certain
        bands.append(band)

    with warnings.catch_warnings(action="ignore"):
        check()
    assert len(bands) > 20
