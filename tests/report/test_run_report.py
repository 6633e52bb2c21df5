import io

import numpy as np
import pytest
from matplotlib import pyplot

import cdeeponet as cd
from cdeeponet import Names
from cdeeponet.report.run_report import run_report

RNG = np.random.default_rng(0)


@pytest.mark.parametrize(
    ("coords", "shape"),
    [
        (None, (7,)),
        (None, ()),
        (np.arange(7), (7, 2)),
        (None, (4, 5)),
        (None, (3, 4, 5)),
        (RNG.uniform(size=(9, 2)), (9,)),
        (RNG.uniform(size=(60, 1, 1)), (1,)),
    ],
    ids=["curve", "scalar", "channels", "field", "volume", "scattered", "one-point"],
)
def test_every_layout_is_drawn_on_one_offline_page_where_names_stay_text(coords, shape):
    inputs, noise = np.random.default_rng(1).normal(size=(2, 60, *shape))
    data = cd.OperatorData(inputs, coords, inputs + 0.1 * noise)
    data.names = Names(outputs=r"$\broken{<script>$")
    cal, test = data.split(0.5, 0.5)
    calibrated = cd.calibrate(cd.wrap(lambda u, x: u), cal)
    page = run_report(calibrated, test, 0.05, None, "<script>.npz", {})[0]
    assert 'src="data:image/png' in page
    assert "&lt;script&gt;.npz" in page
    assert "<script" not in page
    assert "http:" not in page and "https:" not in page
    band = calibrated.predict(test.inputs, test.coords)
    for options in ({}, {"outputs": test}, {"outputs": test.outputs, "function": -1}):
        figure = band.plot(**options)
        figure.savefig(io.BytesIO(), dpi=20)
        assert figure.get_suptitle().startswith("For a new function")
        assert any("<script>" in axes.get_title() for axes in figure.axes)
        pyplot.close(figure)
