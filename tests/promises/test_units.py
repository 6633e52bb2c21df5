"""Equal inputs may be replicates of one design, or independent draws that tie."""

import numpy as np
import pytest
from helpers import echo

import cdeeponet as cd

ZERO = cd.wrap(lambda u: np.zeros((len(u), 4)))


def saturated(n, seed, **options):
    """Three predictions in ten are all zero, and those are the ones with large errors."""
    rng = np.random.default_rng(seed)
    zero = rng.random((n, 1)) < 0.3
    predicted = np.where(zero, 0, rng.normal(size=(n, 4)))
    outputs = predicted + np.where(zero, 3, 0.1) * rng.normal(size=(n, 4))
    return cd.OperatorData(predicted, None, outputs, **options)


def replicated(designs, each, seed, **options):
    rng = np.random.default_rng(seed)
    design = np.repeat(np.arange(designs), each)
    inputs, bias = rng.normal(size=(2, designs, 4))[:, design]
    return cd.OperatorData(inputs, None, bias + 0.05 * rng.normal(size=bias.shape), **options)


@pytest.mark.parametrize("operator", [cd.Given(), cd.wrap(echo)], ids=["predictions", "inputs"])
def test_a_common_value_keeps_its_weight(operator):
    metrics = cd.calibrate(operator, saturated(1000, 0)).evaluate(saturated(5000, 1))
    assert 0.935 < metrics.coverage < 0.965


@pytest.mark.parametrize("seed", range(3))
def test_a_common_value_is_dealt_to_every_part_and_may_calibrate_beside_training(seed):
    train, cal = saturated(1500, seed).split(0.4, 0.6, seed=seed)
    for part in (train, cal):
        assert np.mean(~part.inputs.any(axis=1)) == pytest.approx(0.3, abs=0.06)
    calibrated = cd.calibrate(operator := cd.fit(train, "deeponet", "point", steps=20), cal)
    band = calibrated.predict((new := saturated(5000, 9)).inputs)
    assert band.contains(new.outputs).mean() > 0.93
    with pytest.raises(cd.GuaranteeError, match="used in training"):
        cd.calibrate(operator, train[~train.inputs.any(axis=1)])


@pytest.mark.parametrize("values", [200, 1500])
@pytest.mark.filterwarnings("ignore::cdeeponet.CdeeponetWarning")
def test_a_split_that_keeps_uneven_ties_together_still_covers_new_draws(values):
    """Errors grow with an input's frequency, and calibration lacks most frequent inputs."""
    chance = np.linspace(0, 1, values) ** 4
    chance /= chance.sum()
    covered = []
    for seed in range(100):
        drawn = np.random.default_rng(seed).choice(values, 3000, p=chance)
        data = cd.OperatorData(drawn, None, np.tile(chance[drawn, None], 4))
        band = cd.calibrate(ZERO, data.split(0.8, 0.2, seed=seed)[1]).predict([values - 1])
        covered.append((chance[chance <= band.upper[0, 0]].sum(), np.isfinite(band.width).all()))
    coverage, finite = np.mean(covered, axis=0)
    assert coverage > 0.945 and (finite == 1 or values == 200)


def test_the_default_threshold_is_the_larger_of_the_two_readings():
    for noisier in (0, -1):
        each = np.r_[60, np.ones(39, int)]
        data = replicated(40, each, 0)
        outputs = data.outputs * np.where(data.inputs == data.inputs[noisier], 9, 1)
        outputs[:60] *= 1 if noisier == 0 else 0.01
        widths = {
            reading: cd.calibrate(
                ZERO, cd.OperatorData(data.inputs, None, outputs, equal_inputs=reading)
            )
            .predict(data.inputs[:1], alpha=0.2)
            .width.max()
            for reading in (None, "replicates", "ties")
        }
        assert widths[None] == widths["replicates" if noisier else "ties"] > min(widths.values())


@pytest.mark.filterwarnings("ignore:These inputs are unlike")
def test_a_part_that_holds_one_design_is_one_unit():
    _, cal, test = replicated(5, 100, 0).split(0.6, 0.2, 0.2)
    for operator in (ZERO, cd.Given()):
        with pytest.warns(cd.CdeeponetWarning, match="there are 1.*equal_inputs='ties'"):
            assert np.isinf(cd.calibrate(operator, cal).predict(test.inputs[:1]).width).all()


def test_run_refuses_too_few_designs_and_takes_the_users_word(cli, tmp_path):
    data = replicated(5, 100, 0)
    np.savez(runs := tmp_path / "runs.npz", f=data.inputs, u=data.outputs)
    command = ("run", runs, "--model", "deeponet", "--steps", 5, "--out", tmp_path)
    assert "there are 5" in (refusal := cli(*command).stderr) and "--equal-inputs ties" in refusal
    assert "Calibration functions: 100" in cli(*command, "--equal-inputs", "ties").stdout


def test_ties_that_trained_cannot_calibrate_even_as_new_arrays():
    train, cal = replicated(5, 40, 0, equal_inputs="ties").split(0.5, 0.5)
    rebuilt = cd.OperatorData(train.inputs, None, train.outputs, equal_inputs="ties")
    for operator in (cd.fit(train, "deeponet", steps=2), cd.wrap(echo, trained_on=train.inputs)):
        assert np.isfinite(cd.calibrate(operator, cal).predict(cal.inputs).width).all()
        for leaky in (train, rebuilt):
            with pytest.raises(cd.GuaranteeError, match="used in training"):
                cd.calibrate(operator, leaky)


def test_wrap_takes_equal_predictions_for_ties(cli, tmp_path):
    data = saturated(3000, 0)
    np.savez(runs := tmp_path / "runs.npz", p=data.inputs.round(), u=data.outputs)
    result = cli("wrap", runs, "--predictions", "p", "--out", tmp_path)
    assert "Calibration functions: 2400" in result.stdout


def test_cross_validation_asks_which_reading_holds_where_they_differ():
    with pytest.raises(cd.GuaranteeError, match="equal_inputs="):
        cd.cross_calibrate(saturated(100, 0), lambda _: cd.wrap(echo))
    folds = cd.cross_calibrate(saturated(400, 0, equal_inputs="ties"), lambda _: cd.wrap(echo))
    assert folds.evaluate(saturated(2000, 1)).coverage > 0.92


def test_clusters_with_delta_are_refused_before_training(cli, tmp_path):
    data = replicated(620, 1, 0)
    np.savez(runs := tmp_path / "r.npz", f=data.inputs, u=data.outputs, site=np.arange(620) // 2)
    options = ("--clusters", "site", "--delta", 0.05, "--guarantee", "simultaneous", "--steps", 2)
    result = cli("run", runs, *options, "--split", "0.6,0.2,0.2", "--out", tmp_path / "o")
    assert result.exit_code and "needs at least 78" in result.stderr
