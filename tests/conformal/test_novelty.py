import numpy as np
import pytest
from helpers import echo

import cdeeponet as cd


def forcing(n, seed, **settings):
    return cd.problem("pendulum", sensors=40, **settings).sample(n, seed)


@pytest.fixture(params=["training inputs", "no training inputs"])
def judge(request):
    trained_on = forcing(300, 0).inputs if request.param == "training inputs" else None
    return cd.calibrate(cd.wrap(echo, trained_on), forcing(300, 1))


@pytest.mark.parametrize("settings", [{"length": 0.1}, {"amplitude": 3}], ids=["rougher", "larger"])
def test_rougher_and_larger_inputs_are_flagged(judge, settings):
    with pytest.warns(cd.CdeeponetWarning, match="unlike the calibration inputs"):
        band, metrics = judge.assess(forcing(30, 2, **settings))
    assert np.median(band.p_values) < 0.02
    assert metrics.unfamiliar and "unlike" in metrics.verdict


def test_one_wild_input_is_flagged(judge):
    with pytest.warns(cd.CdeeponetWarning, match="unlike") as caught:
        judge.predict(np.random.default_rng(0).normal(size=(1, 40)))
    assert caught[0].filename == __file__


@pytest.mark.filterwarnings("ignore::cdeeponet.CdeeponetWarning")
def test_familiar_inputs_are_not_flagged_even_repeated_or_in_single_precision(judge):
    inputs = forcing(1000, 2).inputs
    assert np.mean(judge.predict(inputs.astype("f4")).p_values <= 0.1) == pytest.approx(
        0.1, abs=0.05
    )
    assert not judge.predict(inputs[[0] * 200]).unfamiliar
    assert not judge.predict(inputs.astype("f4")).unfamiliar
    assert sum(judge.predict(batch).unfamiliar for batch in np.split(inputs, 50)) <= 1
