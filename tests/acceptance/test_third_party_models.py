"""Three models that share nothing with the built-in ones go through the whole product."""

import numpy as np
import pytest
import third_party
from helpers import assert_covers, python
from sklearn.ensemble import GradientBoostingRegressor, HistGradientBoostingRegressor
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.linear_model import RidgeCV
from sklearn.neighbors import KNeighborsRegressor
from sklearn.neural_network import MLPRegressor
from sklearn.svm import SVR

import cdeeponet as cd
from cdeeponet import testing
from cdeeponet_example.head import Laplace
from cdeeponet_plugins.heads.bayesian import Bayesian
from cdeeponet_plugins.heads.ensemble import Ensemble
from cdeeponet_plugins.models.auto import Auto
from cdeeponet_pod.model import POD

DATA = {
    "pod": third_party.regimes(400).split(200, 100, 100),
    "fno": third_party.shifted_waves(280).split(80, 100, 100),
    "pooling": third_party.centred_fields(160).split(60, 50, 50),
}
HEADS = {name: name for name in ("point", "scale", "prob", "quantile")}
HEADS |= {"laplace": Laplace(), "ensemble": Ensemble(members=2), "bayesian": Bayesian(samples=3)}
REOPEN = """
import pathlib, sys
sys.path[:0] = sys.argv[2:]
import numpy as np, third_party, cdeeponet as cd, cdeeponet_example.head
third_party.register()
cd.register("laplace", cdeeponet_example.head.Laplace)
folder = pathlib.Path(sys.argv[1])
for path in folder.glob("*.zip"):
    band = cd.load(path).predict(np.load(folder / "inputs.npy"), alpha=0.2)
    np.save(path.with_suffix(".npy"), [band.center, band.lower, band.upper])
"""


@pytest.fixture(autouse=True)
def registered(fresh_registry):
    third_party.register()
    cd.register("laplace", Laplace)


def relative_error(operator, test):
    return (operator.predict(test.query).center - test.values).std() / test.values.std()


@pytest.mark.parametrize("name", DATA)
def test_it_conforms(name):
    testing.check_model(name)


@pytest.mark.parametrize("name", DATA)
def test_it_covers_under_every_head_and_reopens_in_a_new_process(name, tmp_path, pytestconfig):
    train, cal, test = DATA[name]
    bands = {}
    for label, head in HEADS.items():
        if (name, label) == ("pod", "bayesian"):
            with pytest.raises(cd.SettingsError, match="no network"):
                cd.fit(train, name, head)
            continue
        operator = cd.fit(train, name, head, steps=15)
        with pytest.raises(cd.GuaranteeError, match="used in training"):
            cd.calibrate(operator, train[-30:])
        calibrated = cd.calibrate(operator, cal)
        assert_covers(calibrated.evaluate(test, alpha=0.2))
        calibrated.save(tmp_path / f"{label}.zip")
        bands[label] = calibrated.predict(test.inputs, alpha=0.2)
    np.save(tmp_path / "inputs.npy", test.inputs)
    python(REOPEN, tmp_path, *pytestconfig.getini("pythonpath"))
    for label, band in bands.items():
        reopened = np.load(tmp_path / f"{label}.npy")
        np.testing.assert_array_equal(reopened, [band.center, band.lower, band.upper])


def test_trees_win_the_default_selection_where_outputs_jump():
    chosen = cd.fit(DATA["pod"][0], steps=50).origin.notes["Chosen"]
    assert chosen.startswith("pod")


@pytest.mark.parametrize("name", ["fno", "pooling"])
def test_a_network_takes_part_in_the_default_selection(name):
    train, rng = DATA[name][0], np.random.default_rng(0)
    noisy = train.with_values(train.values + 0.1 * rng.normal(size=train.values.shape))
    notes = cd.fit(noisy, head="point", steps=20).origin.notes
    assert f"{name} " in notes["Chosen"].partition("functions")[2] and "Skipped" not in notes


def test_the_fno_beats_the_trees_where_it_should():
    operator = cd.fit(DATA["fno"][0], Auto(candidates=["pod", "fno"]), "point", steps=300)
    assert operator.origin.notes["Chosen"].startswith("fno")


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize(
    "regressor",
    [
        GradientBoostingRegressor(n_estimators=10),
        HistGradientBoostingRegressor(max_iter=10),
        GaussianProcessRegressor(alpha=0.1, optimizer=None),
        KNeighborsRegressor(),
        MLPRegressor(max_iter=50),
        RidgeCV(),
        SVR(),
    ],
    ids=lambda regressor: type(regressor).__name__,
)
def test_pod_takes_any_regressor_and_saves_it_without_pickle(regressor, tmp_path, monkeypatch):
    train, cal, test = DATA["pod"]
    calibrated = cd.calibrate(cd.fit(train, POD(regressor=regressor, modes=2), "point"), cal)
    assert relative_error(calibrated.operator, test) < 0.8
    for function in ("dump", "dumps", "load", "loads"):
        monkeypatch.delattr(f"pickle.{function}")
    calibrated.save(tmp_path / "m.zip")
    reopened = cd.load(tmp_path / "m.zip").predict(test.inputs)
    np.testing.assert_array_equal(reopened.upper, calibrated.predict(test.inputs).upper)


def test_the_fno_keeps_its_complex_weights_and_learns_a_phase_shift():
    train, _, test = DATA["fno"]
    operator = cd.fit(train, "fno", "point", steps=300)
    assert any(weight.is_complex() and weight.imag.any() for weight in operator.weights.values())
    assert relative_error(operator, test) < 0.05


def test_a_model_that_is_bound_to_its_grid_refuses_other_points():
    for name in ("pod", "fno"):
        train, cal, test = DATA[name]
        calibrated = cd.calibrate(cd.fit(train, name, steps=3), cal)
        with pytest.raises(cd.DataError, match="only at the points that it was trained on"):
            calibrated.center(test.inputs, test.coords[::-1])
        backwards = calibrated.predict(test.inputs, test.coords[::-1])
        np.testing.assert_allclose(backwards.center[:, ::-1], calibrated.center(test.inputs))


def test_a_pooling_network_always_sees_all_2000_points(monkeypatch):
    train, _, test = DATA["pooling"]
    operator = cd.fit(train, "pooling", "point", steps=1000)
    assert relative_error(operator, test) < 0.02
    sizes, forward = set(), third_party.PoolingNetwork.forward

    def watched(network, batch):
        sizes.add((network.training, batch.size))
        return forward(network, batch)

    monkeypatch.setattr(third_party.PoolingNetwork, "forward", watched)
    operator.predict(test.query)
    assert sizes == {(False, 2000)}
    cd.fit(train, "pooling", "point", steps=3)
    assert {size for training, size in sizes if training} == {2000}


def test_a_pooling_network_gets_no_band_at_points_that_change_what_it_pools():
    train, cal, test = DATA["pooling"]
    calibrated = cd.calibrate(cd.fit(train, "pooling", steps=5), cal)
    whole, left = (calibrated.predict(test.inputs, test.coords[:end]) for end in (None, 300))
    np.testing.assert_array_equal(left.center, whole.center[:, :300])
    grid = cd.OperatorData(
        cal.inputs, (np.arange(40) / 40, np.arange(50) / 50), cal.outputs.reshape(-1, 40, 50)
    )
    with pytest.raises(cd.GuaranteeError, match="looks across"):
        cd.calibrate(calibrated.operator, grid).predict(test.inputs, [[0.51, 0.51]])
    rng = np.random.default_rng(0)
    calibrated = cd.calibrate(calibrated.operator, cal.scatter(100, rng))
    calibrated.evaluate(test.scatter(100, rng))
    with pytest.raises(cd.GuaranteeError, match="looks across"):
        calibrated.evaluate(test.scatter(5, rng))
