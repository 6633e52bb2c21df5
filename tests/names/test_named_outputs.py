"""Each named output has its own coverage, limit and bounds, and its own columns and pictures."""

import json

import numpy as np
import openpyxl
import pandas as pd
import pytest
from studies import QUICK, calibrated_on, design, numbers, saved

import cdeeponet as cd

pytestmark = pytest.mark.usefixtures("in_tmp")
F, U = design(), numbers(design())
NEW = design(5, seed=1).assign(job=["=1+1", "{=A1}", "c", "007", "e"])


@pytest.fixture(scope="module")
def calibrated():
    return calibrated_on(cd.read(F, U))[0]


@pytest.mark.parametrize("name", ["b.csv", "b.parquet", "b.xlsx", "pandas", "polars"])
def test_a_table_of_bands_has_a_row_for_each_run_under_its_id(calibrated, name):
    band = calibrated.predict(NEW)
    if "." in name:
        band.save(name)
    table = {
        "b.csv": lambda: pd.read_csv(name, dtype={"job": str}).replace("'=1+1", "=1+1"),
        "b.parquet": lambda: pd.read_parquet(name),
        "b.xlsx": lambda: pd.read_excel(name, dtype={"job": str}),
        "pandas": band.to_pandas,
        "polars": lambda: band.to_polars().to_pandas(),
    }[name]()
    assert table["job"].tolist() == NEW["job"].tolist()
    assert list(table.columns[1:4]) == ["stress_center", "stress_lower", "stress_upper"]
    np.testing.assert_allclose(table["shift_upper"], band.upper[:, 1], rtol=1e-14)


def test_ids_stay_text_in_a_workbook_and_in_csv(calibrated, in_tmp):
    for name in ("b.xlsx", "b.csv"):
        calibrated.predict(NEW).save(name)
    assert {cell.data_type for cell in openpyxl.load_workbook("b.xlsx")["bands"]["A"]} == {"s"}
    assert "\n'=1+1," in (in_tmp / "b.csv").read_text()


@pytest.mark.parametrize("name", ["b.csv", "b.parquet", "b.xlsx"])
def test_a_table_of_bands_replaces_only_another(cli, calibrated, name):
    calibrated.save("m.zarr.zip")
    command = (
        "predict",
        "m.zarr.zip",
        saved(NEW, "new.csv"),
        "--exceeds",
        "shift=0",
        "--out",
        name,
    )
    assert [cli(*command).exit_code for _ in range(2)] == [0, 0]
    kind = {"b.csv": "csv", "b.parquet": "parquet", "b.xlsx": "excel"}[name]
    getattr(getattr(pd, f"read_{kind}")(name).assign(measured=1.0), f"to_{kind}")(name, index=False)
    assert "not all of it" in cli(*command).stderr


def test_each_output_has_its_own_limit(cli, calibrated):
    calibrated.save("m.zarr.zip")
    limits = ["--exceeds", "Stress=4e8", "--exceeds", "temperature=1e3", "--falls-below", "shift=1"]
    said = cli("predict", "m.zarr.zip", saved(F, "f.csv"), *limits, "--out", "b.csv").stdout
    table, band = pd.read_csv("b.csv"), calibrated.predict(F)
    assert ((table["stress_exceeds"] == "yes") == (band.lower[:, 0] > 4e8)).all()
    assert {*table["stress_exceeds"]} >= {"yes", "no"} and "shift_exceeds" not in table
    assert "temperature: 120 no" in said and "shift: 120 yes" in said
    assert band.exceeds({"temperature": 1e3, "stress": 0})[0].tolist() == ["no", "yes"]
    wrong = cli("predict", "m.zarr.zip", "f.csv", "--exceeds", "stres=1", "--out", "b.csv")
    assert "Did you mean 'stress'" in wrong.stderr


def test_each_output_has_its_own_bounds(cli, calibrated):
    highest = U["temperature"].max()
    bounds = ["--highest", f"temperature={highest}", "--lowest", "stress=0"]
    cli("run", saved(F, "f.csv"), saved(U, "u.csv"), *QUICK, *bounds, "--out", "o")
    assert not cli("run", "--config", "o/run.toml", "--out", "again").exit_code
    unseen = calibrated.operator.unseen(cd.read(F, U))
    in_python = cd.calibrate(calibrated.operator, unseen, bounds={"Temperature": (None, highest)})
    for model in (cd.load("again/model.zarr.zip"), in_python):
        upper = model.predict(design(2000, seed=3)).upper
        assert upper[:, 2].max() == highest < upper[:, 0].min()


def test_the_report_and_the_plot_show_each_output_against_its_truth(calibrated, in_tmp):
    new = design(50, seed=2)
    test = cd.read(new, numbers(new).iloc[:, ::-1])
    calibrated.report(test, "r.html")
    page = (in_tmp / "r.html").read_text()
    assert "Prediction against truth" in page and "Over the domain" not in page
    panels = calibrated.predict(new).plot(test).axes
    assert [axes.get_title() for axes in panels] == list(U)
    np.testing.assert_equal(panels[0].lines[0].get_xdata(), np.sort(numbers(new)["stress"]))


@pytest.mark.parametrize(("study", "outputs"), [("cardiac", 26), ("flyer-plate", 30)])
def test_public_studies_beat_linear_regression_on_every_output(cli, shared, study, outputs):
    metrics = json.loads(
        cli("run", shared / study, "--split", "0.6,0.2,0.2", "--out", "o", "--json").stdout
    )
    train, _, test = cd.read(shared / study).split(0.6, 0.2, 0.2)
    seen, unseen = (np.c_[part.query.flat(), np.ones(len(part))] for part in (train, test))
    linear = unseen @ np.linalg.lstsq(seen, train.values[:, 0])[0]
    errors = np.sqrt(np.square(linear - test.values[:, 0]).mean(axis=0))
    assert len(errors) == outputs and (metrics["error_by_channel"] <= errors).all()


def test_limits_and_bounds_in_a_series_go_by_name(calibrated):
    band, limits = calibrated.predict(F), pd.Series({"temperature": 0, "shift": 1, "stress": 1e12})
    assert band.exceeds(limits)[0].tolist() == ["no", "no", "yes"]
    unseen = calibrated.operator.unseen(cd.read(F, U))
    bounded = cd.calibrate(calibrated.operator, unseen, bounds=(None, U.max()[::-1]))
    np.testing.assert_equal(bounded.scorer.bounds[1], U.max().to_numpy())


def test_predictions_reach_the_output_that_they_name():
    guesses = (U * 1.001)[U.columns[::-1]]
    given = cd.calibrate(cd.Given(), cd.read(guesses.add_suffix("_pred"), U))
    np.testing.assert_allclose(given.center(guesses.add_suffix("_pred")), U * 1.001)
    model = cd.wrap(lambda x: 1.001 * numbers(pd.DataFrame(x, columns=F.columns)).iloc[:, ::-1])
    np.testing.assert_allclose(cd.calibrate(model, cd.read(F, U)).center(F), U * 1.001)
