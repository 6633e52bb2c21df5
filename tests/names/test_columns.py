"""What each column of a table is used for."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
import studies
import xarray as xr
from helpers import python
from studies import QUICK, TIMES, calibrated_on, curves, design, numbers, saved, with_categories

import cdeeponet as cd

pytestmark = pytest.mark.usefixtures("in_tmp")
F, U = design(), curves(design())


def both(*frames):
    return pd.concat(frames, axis=1)


def assert_read_as(data, inputs=F, outputs=U):
    np.testing.assert_allclose(data.query.flat(), inputs, rtol=1e-12)
    np.testing.assert_allclose(data.outputs, outputs, rtol=1e-12)


def two_sheets(path):
    with pd.ExcelWriter(path) as workbook:
        pd.DataFrame({"Notes": ["by the rig team"]}).to_excel(workbook, sheet_name="About")
        U.to_excel(workbook, sheet_name="Results", index=False, startrow=2, startcol=1)
        F.to_excel(workbook, sheet_name="Design", index=False)


def folder(path):
    path.mkdir()
    saved(F, path / "parameters.csv"), U.to_parquet(path / "out.parquet")
    (path / "README.txt").write_text("120 runs\n1 2 3\n")


def with_lists(path):
    pl.DataFrame({**{name: F[name].to_numpy() for name in F}, "u": U.to_numpy()}).write_parquet(
        path
    )


SAVED = {
    "a.csv": lambda path: saved(both(F, U), path),
    "index.csv": lambda path: both(F, U).to_csv(path),
    "numpy.txt": lambda path: np.savetxt(path, both(F, U), header=" ".join([*F, *U])),
    "a.xlsx": lambda path: both(F, U).to_excel(path, index=False),
    "a.parquet": lambda path: both(F, U).to_parquet(path),
    "lists.parquet": with_lists,
    "sheets.xlsx": two_sheets,
    "folder": folder,
}


@pytest.mark.parametrize("name", SAVED)
def test_each_way_to_keep_a_table_gives_the_same_data(in_tmp, name):
    SAVED[name](in_tmp / name)
    assert_read_as(cd.read(in_tmp / name))


def test_frames_go_in_as_files_do():
    assert_read_as(cd.read(both(F, U)))
    assert_read_as(cd.read(pl.from_pandas(F), pl.from_pandas(U)))
    assert_read_as(cd.OperatorData(F, None, U))


def test_sheets_that_do_not_say_what_they_hold_are_asked_about():
    with pd.ExcelWriter("a.xlsx") as workbook:
        F.to_excel(workbook, sheet_name="one", index=False)
        U.to_excel(workbook, sheet_name="two", index=False)
    with pytest.raises(cd.DataError, match="--sheets"):
        cd.read("a.xlsx")
    assert_read_as(cd.read("a.xlsx", sheets=["One", "two"]))


def test_text_and_truth_values_are_parameters_that_are_learned():
    table = with_categories(F)
    data = cd.read(saved(both(table, curves(table)), "a.csv"))
    assert data.inputs["material"].tolist() == table["material"].tolist()
    calibrated, test = calibrated_on(data)
    metrics = calibrated.evaluate(test)
    assert metrics.error_by_channel[0] < 0.1 * metrics.error_of_mean_by_channel[0]


def test_grades_are_categories_even_where_they_look_like_numbers():
    table = F.assign(grade=np.resize(["304", "316", "316L"], len(F)))
    calibrated, _ = calibrated_on(cd.read(saved(table, "f.csv"), U))
    later = calibrated.predict(table[:2].assign(grade=[304, 316]))
    np.testing.assert_allclose(later.center, calibrated.predict(table[:2]).center)


def test_nullable_columns_are_numbers():
    table = F.assign(count=np.arange(120) % 7, flag=F["amp"] > 0.5)
    assert_read_as(cd.read(table.convert_dtypes(), U.convert_dtypes()), table.astype(float))
    columns = dict(table.convert_dtypes().items())
    assert cd.OperatorData(columns, None, U).query.width == 5


@pytest.mark.parametrize("pattern", ["{:,.1f}", "{:,.0f}"])
def test_thousands_separators_are_read_where_the_file_settles_them(pattern):
    load = (F["amp"] * 4e5).round()
    table = F.assign(load=load.map(pattern.format))
    assert_read_as(cd.read(saved(table, "f.csv"), U), F.assign(load=load))


def test_a_first_column_of_fractions_called_index_is_data():
    assert_read_as(cd.read(saved(F.rename(columns={"amp": "index"}), "f.csv"), U))


def test_numbered_columns_do_not_swallow_their_neighbours():
    table = both(F.set_axis(["k1", "k2", "mass"], axis=1), U)
    assert_read_as(cd.read(table))
    assert_read_as(cd.read(table, outputs="u"))
    gases = F.set_axis(["CO", "CO2", "NO2"], axis=1)
    assert_read_as(cd.read(both(gases, U), inputs="co2", outputs="u"), gases[["CO2"]])


def test_every_column_is_used_or_named_with_the_reason(cli):
    more = {"notes": "ok", "started": pd.Timestamp("2024-05-01"), "spare": np.nan}
    more["date"] = 45400
    saved(F.assign(**more), "f.csv"), saved(U.assign(solver="rk4", amp=F["amp"]), "u.csv")
    with pytest.warns(cd.CdeeponetWarning, match="Not used"):
        assert_read_as(cd.read("f.csv", "u.csv"))
    for command in (["inspect"], ["run", *QUICK, "--out", "o"]):
        said = cli(command[0], "f.csv", "u.csv", *command[1:]).stdout
        for words in ("notes (remarks", "started, date (dates)", "spare (empty)", "solver (text"):
            assert words in said
        assert "amp (repeats an input)" in said and "no coordinates found" in said


def test_any_header_can_be_named_on_the_command_line(cli):
    headers = ["k1", "p0,Ao", "CO2", "V1", "V2", "pMax,lv", "pMax", "lv", "V3"]
    saved(both(F, U).set_axis(headers, axis=1), "a.csv")
    keys = ["--inputs", "k1,p0,Ao,co2", "--outputs", "pMax,lv,V1"]
    cli("run", "a.csv", *keys, *QUICK, "--out", "o")
    assert cd.load("o/model.zarr.zip").predict(F.set_axis(headers[:3], axis=1)).names.channels == (
        "pMax,lv",
        "V1",
    )
    assert not cli("run", "--config", "o/run.toml", "--out", "again").exit_code


@pytest.mark.parametrize("headers", [["stress", "shift", "temperature"], ["V1", "V2", "V3"], None])
def test_columns_of_very_different_sizes_are_never_pooled(headers):
    numbers(F).to_csv("u.csv", index=False, header=headers or False)
    calibrated, test = calibrated_on(cd.read(F, "u.csv"))
    metrics = calibrated.evaluate(test)
    assert test.channels == 3 and (headers is None or metrics.channels == headers)
    assert (np.divide(metrics.width_by_channel, metrics.error_of_mean_by_channel) < 0.5).all()


def test_a_function_that_starts_from_nothing_is_still_a_function():
    growing = pd.DataFrame(F[["amp"]].to_numpy() * np.linspace(0, 1, 50) ** 4).add_prefix("u")
    assert cd.read(F, growing).domain.size == 50


def test_the_reading_of_numbered_columns_can_be_chosen():
    assert cd.read(F, U).channels == 1 and cd.read(F, U, channel_axis=1).names.channels == tuple(U)
    assert cd.read(F, numbers(F), channel_axis=0).domain.size == 3
    two = cd.read(F, both(U, (1e6 * U).rename(columns=lambda name: name.replace("u", "p"))))
    assert (two.shape, two.names.channels) == ((120, 6, 2), ("u", "p"))


def test_a_last_axis_with_text_labels_holds_named_outputs():
    outputs = xr.DataArray(numbers(F).to_numpy(), {"output": list(numbers(F))}, ("run", "output"))
    for data in (cd.OperatorData(F, None, outputs), cd.read(F, outputs.to_dataset(name="y"))):
        assert (data.channels, data.names.channels) == (3, tuple(numbers(F)))


@pytest.mark.parametrize("how", ["as it is", "shuffled", "without ids", "with a design"])
def test_a_long_table_has_a_function_for_each_run(how):
    table = studies.long(F)
    sources = {
        "as it is": [table],
        "shuffled": [table.sample(frac=1, random_state=0).sort_values("run", kind="stable")],
        "without ids": [table.drop(columns="run")],
        "with a design": [F.assign(run=range(120)), table[["run", "t", "u"]][::-1]],
    }[how]
    paths = [saved(frame, f"{n}.csv") for n, frame in enumerate(sources)]
    data = cd.read(*paths, **{"outputs": "u"} if how == "without ids" else {})
    assert_read_as(data)
    np.testing.assert_allclose(data.coords, TIMES)


def test_runs_of_a_long_table_may_end_early_or_have_their_own_times():
    table = studies.long(F).reset_index(drop=True)
    with pytest.warns(cd.CdeeponetWarning, match="2 values"):
        assert (
            cd.read(table[:-2].reset_index(drop=True)).mask[-1].tolist() == [True] * 4 + [False] * 2
        )
    own = cd.read(table.assign(t=table["t"] * table["freq"]))
    np.testing.assert_allclose(own.coords[..., 0], TIMES * F[["freq"]].to_numpy())
    with pytest.raises(cd.DataError, match="earlier row with the same t"):
        cd.read(pd.concat([table, table[:1]], ignore_index=True))


def test_inputs_that_differ_only_in_their_ninth_digit_are_told_apart():
    calibrated, test = calibrated_on(cd.read(1e9 + F, U))
    calibrated.save("m.zarr.zip")
    assert cd.load("m.zarr.zip").evaluate(test).relative_l2 < 0.1
    with pytest.raises(cd.GuaranteeError, match="60 of the 120"):
        cd.calibrate(cd.load("m.zarr.zip").operator, cd.read(1e9 + F, U))


def test_reading_arrays_imports_no_table_library():
    np.savez("a.npz", f=F.to_numpy(), u=U.to_numpy())
    code = (
        "import sys, cdeeponet as cd; cd.read('a.npz');"
        "print({'pandas', 'polars', 'pyarrow', 'python_calamine'} & set(sys.modules))"
    )
    assert python(code) == "set()"


@pytest.mark.parametrize("header", ["wall thickness  load  mass", "t [mm] load [N] mass"])
def test_names_with_spaces_stay_above_their_columns(header):
    np.savetxt("f.txt", F, header=header, comments="")
    columns = cd.read("f.txt", U).query.labels["inputs"].columns
    assert (len(columns), columns[1][:4], columns[2]) == (3, "load", "mass")


def test_a_header_that_does_not_fit_never_shifts_its_names():
    np.savetxt("f.txt", F, header="wall thickness load mass", comments="")
    with pytest.warns(cd.CdeeponetWarning, match="4 names for 3 columns"):
        assert not cd.read("f.txt", U).query.labels
    np.savetxt("f.csv", F, delimiter=",", header="amp,freq", comments="")
    assert_read_as(cd.read("f.csv", U, inputs="amp"), F[["amp"]])


def test_a_column_after_the_outputs_may_be_a_result_and_is_named():
    table = both(F, U).assign(peak=U.max(axis=1))
    with pytest.warns(cd.CdeeponetWarning, match=r"peak \(it stands after the outputs"):
        assert_read_as(cd.read(table))
    with pytest.warns(cd.CdeeponetWarning, match="Taken as inputs.*peak"):
        assert cd.read(table, outputs="u").query.width == 4
