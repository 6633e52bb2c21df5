"""Where a band holds: between points, outside them, on fewer, and where nothing was observed."""

import numpy as np
import pytest
from helpers import echo, noisy

import cdeeponet as cd

GRID = np.linspace(0, 1, 21)
MIDDLES = (GRID[1:] + GRID[:-1]) / 2
quiet = pytest.mark.filterwarnings("ignore::cdeeponet.CdeeponetWarning")


def waves(n, seed, x=GRID):
    u = np.random.default_rng(seed).uniform(1, 2, (n, 2))
    return cd.OperatorData(u, x, u[:, :1] * np.sin(4 * u[:, 1:] * x))


def scattered(n, points, seed):
    """A model of zero, and noise about it at each function's own points."""
    rng = np.random.default_rng(seed)
    return cd.OperatorData(
        rng.normal(size=n), rng.random((n, points, 1)), rng.normal(size=(n, points))
    )


def zero(inputs, coords):
    return np.zeros((len(inputs), coords.shape[1] if coords.ndim == 3 else len(coords)))


@pytest.fixture(scope="module")
def smooth():
    return cd.calibrate(cd.fit(waves(200, 0), "kernel", steps=20), waves(200, 1))


def test_a_band_between_the_points_holds_the_error_of_going_between_them(smooth):
    test = waves(500, 2, MIDDLES)
    band, metrics = smooth.assess(test)
    assert metrics.coverage >= 0.95
    assert metrics.width < 60 * np.abs(band.center - test.outputs).mean()


@pytest.mark.parametrize("share", [0.1, 0.5, 0.9])
def test_a_jump_between_two_points_is_covered(share):
    def step(u, x):
        return u[:, None] * (x > 0.52)

    def model(u, x):
        return np.array([np.interp(x, GRID, row) for row in step(u, GRID)])

    u, x = np.random.default_rng(0).normal(size=50), np.array([0.5 + 0.05 * share])
    calibrated = cd.calibrate(cd.wrap(model), cd.OperatorData(u, GRID, step(u, GRID)))
    assert calibrated.predict(u, x).contains(step(u, x)).all()


def test_a_field_is_covered_between_uneven_descending_and_listed_points():
    def field(u, x, t):
        return np.sin(u[:, None] * 3 * x + 2 * t)

    def nearest(u, coords):
        return field(
            u,
            *(
                axis[np.abs(axis - c[:, None]).argmin(1)]
                for axis, c in zip(axes, coords.T, strict=True)
            ),
        )

    rng, axes = np.random.default_rng(0), (np.linspace(1, 0, 12) ** 2, np.linspace(0, 2, 9))
    nodes = rng.permutation(np.stack(np.meshgrid(*axes), axis=-1).reshape(-1, 2))
    u, asked = rng.normal(size=60), rng.random((200, 2)) * [1, 2]
    calibrated = cd.calibrate(cd.wrap(nearest), cd.OperatorData(u, nodes, field(u, *nodes.T)))
    assert calibrated.predict(u, asked).contains(field(u, *asked.T)).mean() > 0.99


def test_scattered_points_give_a_band_at_some_of_them_and_none_between():
    rng = np.random.default_rng(0)
    nodes = rng.random((30, 2))
    data = cd.OperatorData(np.arange(50), nodes, rng.normal(size=(50, 30)))
    calibrated = cd.calibrate(cd.wrap(zero), data, guarantee="per-location")
    some = calibrated.predict([3], nodes[[7, 2]].astype("f4"))
    np.testing.assert_equal(some.upper, calibrated.predict([3]).upper[:, [7, 2]])
    with pytest.raises(cd.GuaranteeError, match="no tensor grid"):
        cd.calibrate(cd.wrap(zero), data).predict([3], nodes + 0.01)


@pytest.mark.parametrize("own", [False, True])
def test_outside_the_calibrated_domain_there_is_a_centre_and_no_band(own):
    train, cal = (waves(200, seed) for seed in (0, 1))
    cal = cal.scatter(10, np.random.default_rng(0)) if own else cal
    calibrated = cd.calibrate(cd.fit(train, "deeponet", steps=10), cal)
    x = np.r_[GRID, 1.2, 2]
    with pytest.warns(cd.CdeeponetWarning, match="outside the calibrated domain"):
        band = calibrated.predict(waves(5, 2).inputs, x)
    assert (np.isfinite(band.width) == (x <= 1)).all()
    np.testing.assert_allclose(band.center, calibrated.center(waves(5, 2).inputs, x))


def test_a_pointwise_band_holds_at_the_one_point_where_the_errors_crowd():
    def draw(n, seed):
        noise = np.random.default_rng(seed).normal(size=(n, 21))
        return cd.OperatorData(noise[:, 0], GRID, noise * np.where(GRID == 1, 30, 1))

    calibrated, test = cd.calibrate(cd.wrap(zero), draw(400, 0)), draw(2000, 1)
    band = calibrated.predict(test.inputs, GRID[-1:])
    assert band.contains(test.outputs[:, -1:]).mean() > 0.92
    assert np.mean((band.exceeds(8) == "no") & (test.outputs[:, -1] > 8)) <= 0.05


@pytest.mark.parametrize(
    "options",
    [{"guarantee": cd.FractionOfPoints(0.9)}, {"functional": "mean"}, {"functional": "integral"}],
    ids=["fraction", "mean", "integral"],
)
def test_what_is_noisier_on_fewer_points_is_refused_there(options):
    calibrated, few = (
        cd.calibrate(cd.wrap(zero), scattered(100, 200, 0), **options),
        scattered(50, 20, 1),
    )
    with pytest.raises(cd.GuaranteeError, match="fewer values"):
        calibrated.predict(few.inputs, few.coords)
    many = scattered(50, 200, 1)
    padded = np.where(np.arange(200)[:, None] < 20, many.coords, np.nan)
    with pytest.raises(cd.GuaranteeError, match="fewer values"):
        calibrated.predict(many.inputs, padded)
    with pytest.raises(cd.GuaranteeError, match="fewer values"):
        mask = np.isfinite(padded[..., 0])
        calibrated.evaluate(cd.OperatorData(many.inputs, many.coords, many.outputs, mask=mask))
    assert calibrated.evaluate(many).promised_coverage > 0.85


def test_a_maximum_holds_on_fewer_points_even_for_a_model_that_aims_at_the_maximum_of_many():
    aimed = cd.wrap(lambda u, x: zero(u, x) + 2.7)
    calibrated = cd.calibrate(aimed, scattered(200, 200, 0), functional="max")
    assert calibrated.evaluate(scattered(500, 5, 1)).coverage >= 0.95


def test_own_points_must_be_spread_like_the_calibration_points():
    calibrated, test = cd.calibrate(cd.wrap(zero), scattered(200, 10, 0)), scattered(100, 10, 1)
    assert np.isfinite(calibrated.predict(test.inputs, np.linspace(0, 1, 50)).width).all()
    for coords in (test.coords / 2, np.linspace(0.7, 1, 50), [0.5]):
        with pytest.raises(cd.GuaranteeError, match="spread differently"):
            calibrated.predict(test.inputs, coords)


@quiet
def test_there_is_no_band_in_a_hole_among_own_points():
    def ring(n, seed):
        rng = np.random.default_rng(seed)
        at = np.sqrt(rng.uniform(0.4, 1, (n, 100))) * np.exp(2j * np.pi * rng.random((n, 100)))
        coords = np.stack([at.real, at.imag], axis=-1)
        return cd.OperatorData(rng.normal(size=n), coords, rng.normal(size=(n, 100)))

    calibrated, test = cd.calibrate(cd.wrap(zero), ring(200, 0)), ring(500, 1)
    assert np.isfinite(calibrated.evaluate(test).width)
    coords = test.coords.copy()
    coords[:, :2] = [[0.1, -0.2], [0.95, 0.95]]
    assert np.isinf(calibrated.predict(test.inputs, coords).width).sum(axis=0)[:3].tolist() == [
        500,
        500,
        0,
    ]


def test_one_own_point_gets_a_band_for_any_point():
    data = scattered(200, 50, 0)
    data = cd.OperatorData(data.inputs, data.coords, data.outputs * data.coords[..., 0] ** 30)
    assert cd.calibrate(cd.wrap(zero), data).predict([0], [[[0.99]]]).upper > 1.96 * 0.99**30


@pytest.mark.parametrize(
    "options", [{}, {"guarantee": "simultaneous"}, {"functional": "max"}], ids=str
)
def test_runs_that_stop_early_do_not_vouch_for_one_whole_curve_or_its_end(options):
    data, ends = noisy(300, 21), np.random.default_rng(0).integers(3, 22, (300, 1))
    data = cd.OperatorData(data.inputs, GRID, data.outputs, mask=np.arange(21) < ends)
    calibrated = cd.calibrate(cd.wrap(echo), data, **options)
    assert "observed as they were" in calibrated.predict(data.inputs[:1]).promise
    for asked in ({"mask": np.ones(21)}, {"coords": GRID[-3:]}):
        with pytest.raises(cd.GuaranteeError):
            calibrated.predict(data.inputs[:1], **asked)


def test_own_points_that_come_from_a_grid_say_nothing_between_its_nodes():
    calibrated = cd.calibrate(cd.wrap(zero), waves(100, 0).scatter(8, np.random.default_rng(0)))
    assert np.isfinite(calibrated.predict([[1.5, 1.5]], GRID.astype("f4")).width).all()
    with pytest.raises(cd.GuaranteeError, match="spread differently"):
        calibrated.predict([[1.5, 1.5]], MIDDLES)


@quiet
@pytest.mark.parametrize("options", [{"guarantee": "simultaneous"}, {"functional": "max"}], ids=str)
def test_a_limit_is_answered_only_for_values_that_are_said_to_be_observed(options):
    data, sea = noisy(100), np.arange(6) < 4
    masked = cd.OperatorData(data.inputs, None, data.outputs, mask=np.tile(sea, (100, 1)))
    calibrated, inputs = cd.calibrate(cd.wrap(echo), masked, **options), np.zeros((1, 6))
    with pytest.raises(cd.GuaranteeError, match="mask="):
        calibrated.predict(inputs).exceeds(5)
    band = calibrated.predict(inputs, mask=sea)
    assert band.exceeds(5).tolist() == ["no"] and "observed" in band.subject


@quiet
def test_points_that_were_never_observed_get_no_band_unless_chance_missed_them():
    data = noisy(100, 400)
    coast = np.tile(np.arange(400) % 100 < 70, (100, 1))
    sparse = np.random.default_rng(0).random((100, 400)) < 0.02
    sparse[:, [0, -1]] = True
    for mask, banded in [(coast, coast[0]), (sparse, np.ones(400, bool))]:
        masked = cd.OperatorData(data.inputs, None, data.outputs, mask=mask)
        band = cd.calibrate(cd.wrap(echo), masked).predict(data.inputs[:1])
        assert not mask.any(axis=0).all()
        assert np.mean(np.isfinite(band.width[0]) == banded) > 0.99


def test_a_functional_is_read_where_all_functions_are_observed(tmp_path):
    data, sea = noisy(100), np.tile(np.arange(6) < 4, (100, 1))
    masked = cd.OperatorData(np.where(sea, data.inputs, -999), None, data.outputs, mask=sea)
    cd.calibrate(cd.Given(), masked, functional="min").save(tmp_path / "m.zarr.zip")
    band = cd.load(tmp_path / "m.zarr.zip").predict(masked.inputs)
    np.testing.assert_equal(band.center, data.inputs[:, :4].min(axis=1))
    assert band.width.max() < 0.6


def test_later_files_are_read_with_the_key_of_the_mask_and_their_own_coordinates(cli, tmp_path):
    def save(name, seed, t):
        data, valid = noisy(300, seed=seed), np.tile(np.arange(6) < 4, (300, 1))
        outputs = np.where(valid, data.outputs, -999)
        np.savez(tmp_path / name, p=data.inputs, u=outputs, valid=valid, t=t)
        return tmp_path / name

    keys, model = ("--predictions", "p", "--outputs", "u"), tmp_path / "model.zarr.zip"
    cli("wrap", save("a.npz", 0, np.arange(6)), *keys, "--mask", "valid", "--out", tmp_path)
    assert "consistent" in cli("evaluate", model, save("b.npz", 1, np.arange(6))).stdout
    late = save("late.npz", 2, 10 + np.arange(6))
    assert "only on the grid" in cli("predict", model, late, "--out", tmp_path / "c.npz").stderr


def test_the_command_says_what_an_answer_is_about(cli, tmp_path):
    data = noisy(200)
    np.savez(runs := tmp_path / "runs.npz", p=data.inputs, u=data.outputs)
    cli("wrap", runs, "--predictions", "p", "--functional", "mean", "--out", tmp_path)
    model = tmp_path / "model.zarr.zip"
    result = cli("predict", model, runs, "--exceeds", 9, "--out", tmp_path / "b.npz")
    assert "Is the mean of the output u above 9? 200 no" in result.stdout


def test_the_command_takes_the_mask_that_an_answer_needs(cli, tmp_path):
    data, sea = noisy(200), np.tile(np.arange(6) < 4, (200, 1))
    np.savez(runs := tmp_path / "runs.npz", p=data.inputs, u=data.outputs, mask=sea)
    cli("wrap", runs, "--predictions", "p", "--guarantee", "simultaneous", "--out", tmp_path)
    command = ("predict", tmp_path / "model.zarr.zip", runs, "--exceeds", 9)
    assert "--mask" in cli(*command, "--out", tmp_path / "b.npz").stderr
    assert "200 no" in cli(*command, "--mask", "mask", "--out", tmp_path / "b.npz").stdout


def test_the_mask_of_a_functional_stays_on_its_grid():
    data = noisy(40)
    masked = cd.OperatorData(
        data.inputs, None, data.outputs, mask=np.tile(np.arange(6) < 3, (40, 1))
    )
    calibrated = cd.calibrate(cd.wrap(echo), masked, functional="max")
    np.testing.assert_equal(calibrated.center(data.inputs), data.inputs[:, :3].max(axis=1))
    elsewhere = calibrated.center(data.inputs, np.linspace(0, 0.3, 6))
    np.testing.assert_equal(elsewhere, data.inputs.max(axis=1))


@pytest.mark.parametrize("pools", [False, True])
def test_a_wrapped_model_that_pools_gets_a_band_only_at_as_many_own_points(pools, tmp_path):
    def model(inputs, coords):
        x = np.broadcast_to(coords[..., 0], (len(inputs), coords.shape[-2]))
        return inputs * (x - (x.mean(axis=1, keepdims=True) if pools else 0.5))

    def draw(points, seed):
        rng = np.random.default_rng(seed)
        inputs, x = rng.normal(size=(200, 1)), rng.random((200, points))
        outputs = inputs * (x - 0.5) + 0.01 * rng.normal(size=x.shape)
        return cd.OperatorData(inputs, x[..., None], outputs)

    cd.calibrate(cd.wrap(model), draw(400, 0)).save(tmp_path / "m.zip")
    calibrated = cd.load(tmp_path / "m.zip", model)
    assert calibrated.evaluate(draw(400, 1)).coverage > 0.92
    if pools:
        with pytest.raises(cd.GuaranteeError, match="looks across"):
            calibrated.evaluate(draw(3, 1))
    else:
        assert calibrated.evaluate(draw(3, 1)).coverage > 0.92
