"""Whatever a model is given later is matched with its schema, or refused by name."""

import warnings

import numpy as np
import pandas as pd
import polars as pl
import pytest
import studies
import xarray as xr
from helpers import assert_same_band
from hypothesis import given, settings
from hypothesis import strategies as st
from studies import QUICK, calibrated_on, curves, design, fields, numbers, saved, with_categories

import cdeeponet as cd

pytestmark = pytest.mark.usefixtures("in_tmp")
TABLE = with_categories(design())
NEW = with_categories(design(40, seed=1), seed=1)
CASES = st.sampled_from([str.upper, str.lower, str.title])


@pytest.fixture(scope="module")
def on_table():
    return calibrated_on(cd.read(TABLE, numbers(TABLE)))[0]


@pytest.fixture(scope="module")
def on_fields():
    data = cd.read(fields(), inputs="f", outputs=["u", "v"])
    return calibrated_on(data, "kernel", guarantee="per-location")[0]


def shuffled(frame, drawn):
    """With its columns in any order, and its headers in any case."""
    columns = drawn.draw(st.permutations(list(frame.columns)))
    return frame[columns].rename(columns={name: drawn.draw(CASES)(name) for name in columns})


@settings(max_examples=25)
@given(st.data())
def test_no_order_or_case_of_columns_or_rows_alters_a_band(on_table, drawn):
    rows = drawn.draw(st.permutations(range(len(NEW))))
    later = shuffled(NEW.assign(material=NEW["material"].map(drawn.draw(CASES))), drawn).iloc[rows]
    door = drawn.draw(st.sampled_from(["pandas", "polars", "dict", "read"]))
    columns = {name: column.tolist() for name, column in later.items()}
    truth = shuffled(numbers(NEW), drawn).iloc[rows]
    read = cd.read(later, truth)
    inputs = {
        "pandas": later,
        "polars": pl.DataFrame(columns),
        "dict": columns,
        "read": read.inputs,
    }
    band, expected = on_table.predict(inputs[door]), on_table.predict(NEW)
    for end in ("center", "lower", "upper", "p_values"):
        np.testing.assert_allclose(getattr(band, end), getattr(expected, end)[rows], rtol=1e-7)
    inside = expected.contains(numbers(NEW).to_numpy())
    np.testing.assert_equal(band.contains(truth), inside[rows])
    assert on_table.evaluate(read).coverage_by_channel == pytest.approx(inside.mean(axis=0))


@settings(max_examples=25)
@given(st.data())
def test_no_order_or_case_of_axes_or_their_labels_alters_a_band(on_fields, drawn):
    new = fields(40, seed=1)
    later = new.isel({axis: drawn.draw(st.permutations(range(5))) for axis in "xy"})
    for name in later:
        later[name] = later[name].transpose(*drawn.draw(st.permutations(later[name].dims)))
    later = later.rename({name: drawn.draw(CASES)(name) for name in ("x", "y", "run")})
    read = cd.read(later, inputs="f", outputs=drawn.draw(st.permutations(["u", "v"])))
    expected = on_fields.predict(new["f"].values)
    for inputs in (later["f"], later, read.inputs, read.inputs[:], read.inputs.copy() * 1):
        np.testing.assert_allclose(on_fields.predict(inputs).upper, expected.upper, rtol=1e-9)
    inside = expected.contains(np.stack([new["u"], new["v"]], axis=-1))
    np.testing.assert_equal(expected.contains(read.outputs), inside)
    assert on_fields.evaluate(read).coverage_by_location == pytest.approx(inside.mean(axis=0))


@settings(max_examples=10)
@given(st.data())
def test_no_order_of_the_calibration_table_alters_a_band(on_table, drawn):
    ids = {"run": [f"job-{n}" for n in range(len(NEW))]}
    parts = [part.assign(**ids) for part in (NEW, numbers(NEW))]
    mixed = [shuffled(p, drawn).iloc[drawn.draw(st.permutations(range(len(NEW))))] for p in parts]
    bands = [
        cd.calibrate(on_table.operator, cd.read(*(p.reset_index(drop=True) for p in own))).predict(
            TABLE
        )
        for own in (parts, mixed)
    ]
    np.testing.assert_allclose(bands[0].upper, bands[1].upper, rtol=1e-7)
    assert bands[1].names.channels == ("stress", "shift", "temperature")


def test_training_runs_are_recognised_in_any_order_of_columns(on_table):
    again = cd.read(TABLE[TABLE.columns[::-1]], numbers(TABLE))
    with pytest.raises(cd.GuaranteeError, match="used in training"):
        cd.calibrate(on_table.operator, again)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda f: f.rename(columns={"damp": "dampp"}), "'damp'.*nearest name is 'dampp'"),
        (lambda f: f.drop(columns="freq"), "takes 'freq'"),
        (lambda f: f.assign(mass=1.5), "no input called 'mass'"),
        (lambda f: f.assign(material="steal"), "material.*'steal'.*Did you mean 'steel'"),
        (lambda f: f.assign(amp="high"), "amp: 'high' is not a number"),
        (lambda f: f.assign(amp=f["amp"].where(f.index != 7)), "row 7.*amp: an input needs"),
    ],
    ids=["misspelt", "missing", "unknown", "category", "text", "empty"],
)
def test_what_cannot_be_matched_is_refused_by_name(on_table, change, message):
    with pytest.raises(cd.DataError, match=message):
        on_table.predict(change(NEW))


def test_arrays_without_names_go_by_position(on_table):
    assert_same_band(on_table.predict(NEW.to_numpy()), on_table.predict(NEW))
    plain, test = calibrated_on(
        cd.OperatorData(design().to_numpy(), None, curves(design()).to_numpy())
    )
    frame = pd.DataFrame(test.inputs, columns=["c", "b", "a"])
    assert_same_band(plain.predict(frame), plain.predict(test.inputs))


def test_other_units_are_refused_and_none_are_taken_for_the_same():
    inputs = design().rename(columns={"amp": "amp [MPa]"})
    calibrated, _ = calibrated_on(cd.read(inputs, curves(design())))
    assert_same_band(calibrated.predict(design()), calibrated.predict(inputs))
    for units in ("kPa", "mPa"):
        with pytest.raises(cd.DataError, match=rf"nearest name is 'amp \[{units}\]'"):
            calibrated.predict(design().rename(columns={"amp": f"amp [{units}]"}))


def test_the_command_line_matches_columns_as_python_does(cli):
    cli("run", saved(TABLE, "f.csv"), saved(numbers(TABLE), "u.csv"), *QUICK, "--out", "o")
    saved(NEW[NEW.columns[::-1]].rename(columns=str.title), "new.csv")
    cli("predict", "o/model.zarr.zip", "new.csv", "--out", "b.npz")
    expected = cd.load("o/model.zarr.zip").predict(NEW)
    np.testing.assert_allclose(np.load("b.npz")["upper"], expected.upper, rtol=1e-9)
    saved(NEW.assign(mass=1.5), "more.csv")
    assert "'mass'" in cli("predict", "o/model.zarr.zip", "more.csv", "--out", "b.npz").stderr
    chosen = ("--inputs", ",".join(NEW))
    assert not cli("predict", "o/model.zarr.zip", "more.csv", *chosen, "--out", "b.npz").exit_code


def test_a_later_netcdf_file_is_aligned_by_name_and_label(cli, on_fields):
    on_fields.save("m.zarr.zip")
    new = fields(60, seed=1)
    new.to_netcdf("new.nc", engine="h5netcdf")
    turned = new.isel(x=slice(None, None, -1)).rename(run="n").transpose("y", "n", "x")
    turned.to_netcdf("turned.nc", engine="h5netcdf")
    shown = [
        cli("evaluate", "m.zarr.zip", name, "--json").stdout for name in ("new.nc", "turned.nc")
    ]
    assert shown[0] == shown[1] != ""
    cli("predict", "m.zarr.zip", "turned.nc", "--out", "b.nc")
    written = xr.load_dataset("b.nc")
    np.testing.assert_allclose(written["upper"], on_fields.predict(new["f"].values).upper)
    np.testing.assert_equal(
        (written["x"].values, written["ids"].values), (new["x"].values, new["run"].values)
    )


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda f: f.assign_coords(x=2 * f["x"]), "x from 0 to 2.*takes it at.*x from 0 to 1"),
        (lambda f: f.rename(x="xx", y="lat"), "'xx'.*Did you mean 'x'"),
    ],
    ids=["coordinates", "names"],
)
def test_other_axes_are_refused(on_fields, change, message):
    with pytest.raises(cd.DataError, match=message):
        on_fields.predict(change(fields(5, seed=1)["f"]))


def test_coordinates_beside_inputs_that_had_to_be_turned_are_refused(on_fields):
    later = cd.read(fields(5, seed=1).isel(x=slice(None, None, -1)), inputs="f", outputs="u")
    with pytest.raises(cd.DataError, match="another order or direction"):
        on_fields.predict(later.inputs, later.coords)


def test_two_labelled_files_are_joined_on_their_runs():
    whole = fields(20)
    whole[["f"]].to_netcdf("f.nc", engine="h5netcdf")
    whole[["u"]].isel(run=np.random.default_rng(0).permutation(20)).to_netcdf(
        "u.nc", engine="h5netcdf"
    )
    np.testing.assert_equal(np.asarray(cd.read("f.nc", "u.nc").outputs), whole["u"].values)
    with pytest.raises(cd.DataError, match="Join them"):
        cd.OperatorData(whole["f"], None, whole["u"][::-1])


def test_given_predictions_take_the_order_of_their_truth():
    truth = numbers(design())
    guesses = (truth * 1.001)[truth.columns[::-1]]
    band = cd.calibrate(cd.Given(), cd.read(guesses, truth)).predict(guesses)
    np.testing.assert_allclose(band.center, truth * 1.001)
    whole = fields()
    data = cd.OperatorData(whole["u"].transpose("run", "y", "x") + 0.001, None, whole["u"])
    assert cd.calibrate(cd.Given(), data).predict(data.inputs).width.max() < 0.003


def test_a_wrapped_function_gets_its_categories_as_text(in_tmp):
    def model(frame):
        return 1.01 * curves(frame.assign(clamped=frame["clamped"] > 0)).to_numpy()

    calibrated = cd.calibrate(cd.wrap(model), cd.OperatorData(TABLE, None, curves(TABLE)))
    calibrated.save("m.zarr.zip")
    band = cd.load("m.zarr.zip", model=model).predict(NEW[NEW.columns[::-1]])
    np.testing.assert_allclose(band.center, 1.01 * curves(NEW))


def test_cheap_runs_take_the_columns_of_the_accurate_ones():
    cheap = design(30, seed=2)
    low = cd.read(cheap[cheap.columns[::-1]], curves(cheap))
    data = cd.read(design(), curves(design()), low_fidelity=low)
    np.testing.assert_equal(data.low_fidelity.query.flat(), cheap.to_numpy())


def test_a_model_of_a_long_table_takes_a_wide_design_or_a_long_one(cli):
    cli("run", saved(studies.long(design()), "long.csv"), *QUICK, "--out", "o")
    new, calibrated = design(30, seed=1), cd.load("o/model.zarr.zip")
    expected = calibrated.predict(new)
    assert_same_band(calibrated.predict(studies.long(new)), expected)
    for frame in (new, studies.long(new).drop(columns="u")):
        with warnings.catch_warnings(action="error"):
            cli("predict", "o/model.zarr.zip", saved(frame, "new.csv"), "--out", "b.npz")
        np.testing.assert_allclose(np.load("b.npz")["upper"], expected.upper)
    assert not cli("evaluate", "o/model.zarr.zip", saved(studies.long(new), "new.csv")).exit_code


def test_one_run_may_be_a_row_a_dict_or_a_record(on_table):
    row = NEW.iloc[3]
    for inputs in (row, row.to_dict(), [row.to_dict()]):
        np.testing.assert_allclose(on_table.predict(inputs).upper, on_table.predict(NEW[3:4]).upper)


def test_groups_come_from_their_column_in_any_case():
    table = design(400).assign(site=np.resize(["North", "South"], 400))
    calibrated, _ = calibrated_on(cd.read(table, curves(table), groups="site"))
    expected = calibrated.predict(table[:4], groups=table["site"][:4].tolist())
    assert np.isfinite(expected.upper).all()
    assert_same_band(calibrated.predict(table[:4].assign(site=["north", "SOUTH"] * 2)), expected)


def on_nodes(dataset):
    """Points that only their x and y tell apart."""
    return dataset.stack(node=("x", "y")).reset_index("node")


def test_shuffled_nodes_are_known_by_their_coordinates(cli):
    on_nodes(fields()[["f", "u"]]).to_netcdf("runs.nc", engine="h5netcdf")
    cli(
        "run",
        "runs.nc",
        "--coords",
        "x,y",
        "--model=kernel",
        "--head=point",
        "--steps=5",
        "--out=o",
    )
    calibrated, new = cd.load("o/model.zarr.zip"), on_nodes(fields(40, seed=1))
    mixed = new.isel(node=np.random.default_rng(0).permutation(25))
    mixed.to_netcdf("mixed.nc", engine="h5netcdf")
    expected = calibrated.predict(new["f"].values)
    np.testing.assert_allclose(calibrated.predict(mixed["f"]).upper, expected.upper)
    cli("predict", "o/model.zarr.zip", "mixed.nc", "--out", "b.npz")
    np.testing.assert_allclose(np.load("b.npz")["upper"], expected.upper)
    coverage = calibrated.evaluate(cd.read("mixed.nc", like=calibrated)).coverage
    assert coverage == pytest.approx(expected.contains(new["u"].values).mean())


def test_plain_arrays_beside_reordered_coordinates_are_refused(cli):
    f, t = np.random.default_rng(0).normal(size=(120, 8)), np.linspace(0, 1, 8)
    np.savez("runs.npz", f=f, u=f.cumsum(axis=1), t=t)
    np.savez("turned.npz", f=f[:, ::-1], u=f.cumsum(axis=1)[:, ::-1], t=t[::-1])
    cli("run", "runs.npz", "--model=kernel", "--head=point", "--steps=2", "--out=o")
    for command in (["evaluate"], ["predict", "--out=b.npz"]):
        assert "in another order" in cli(*command, "o/model.zarr.zip", "turned.npz").stderr


def test_later_dates_are_not_moved_back_to_the_start():
    def dated(seed, start):
        u = curves(inputs := design(seed=seed)).to_numpy()
        arrays = {"f": (("run", "p"), inputs.to_numpy()), "u": (("run", "time"), u)}
        return xr.Dataset(arrays, {"time": pd.date_range(start, periods=6)})

    calibrated, _ = calibrated_on(cd.read(dated(0, "2020-01-01")))
    assert calibrated.evaluate(cd.read(dated(1, "2021-05-01"))).coverage > 0.8
    with pytest.raises(cd.DataError, match="start on 2020-01-04"):
        calibrated.evaluate(cd.read(dated(1, "2020-01-01").isel(time=slice(3, None))))


def test_whatever_goes_run_by_run_must_list_the_same_runs(on_fields):
    new = fields(10, seed=1)
    band, backwards = on_fields.predict(new["f"]), new.isel(run=slice(None, None, -1))
    truth = backwards[["u", "v"]].to_dataarray("channel").transpose(..., "channel")
    for attempt in (
        lambda: band.contains(truth),
        lambda: on_fields.predict(new["f"], mask=truth > 0),
        lambda: cd.OperatorData(new["f"], None, new["u"], groups=backwards["run"] % 2),
        lambda: cd.OperatorData({"f": new["f"], "g": backwards["v"]}, None, new["u"]),
    ):
        with pytest.raises(cd.DataError, match="Join them"):
            attempt()


def test_the_weights_of_a_functional_and_shifted_inputs_go_by_their_labels(on_fields):
    cal, weights = cd.read(fields(60, seed=2), inputs="f", outputs=["u", "v"]), fields(1)["f"][0]
    new = fields(60, seed=3)["f"]
    bands = [
        cd.calibrate(on_fields.operator, cal, functional=own, shift_to=inputs).predict(
            new[:3], alpha=0.3
        )
        for own, inputs in ((weights.values, new.values), (weights.T[::-1], new.transpose()))
    ]
    np.testing.assert_allclose(bands[0].upper, bands[1].upper)


def test_operators_with_other_orders_are_not_mixed(on_table):
    other = cd.fit(cd.read(TABLE[TABLE.columns[::-1]], numbers(TABLE)), "gp", "point", steps=1)
    with pytest.raises(cd.DataError, match="in their order"):
        cd.Blend([on_table.operator, other], [0.5, 0.5])
    wrapped = cd.wrap(lambda f: f.cumsum(axis=1), trained_on=fields()["f"])
    descending = fields(30, seed=1).isel(x=slice(None, None, -1))
    with pytest.raises(cd.DataError, match="nothing says which its outputs have"):
        cd.calibrate(wrapped, cd.OperatorData(descending["f"], None, descending["u"]))
