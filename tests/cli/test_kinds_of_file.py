"""A result replaces only a file of its own kind."""

import shutil

import numpy as np
import pytest
import xarray
from helpers import noisy

RESULTS = ("model.zarr.zip", "metrics.json", "report.html", "run.toml")
COMMANDS = {
    "model.zarr.zip": [
        ("calibrate", "model.zarr.zip", "new.npz", "--out"),
        ("update", "model.zarr.zip", "new.npz", "--out"),
    ],
    "report.html": [("evaluate", "model.zarr.zip", "new.npz", "--report")],
}


@pytest.fixture
def folder(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, data in {"runs": noisy(100), "new": noisy(40, seed=1)}.items():
        np.savez(name, p=data.inputs, u=data.outputs)
    assert cli("wrap", "runs.npz", "--predictions", "p", "--out", ".").exit_code == 0
    return tmp_path


def test_each_command_replaces_its_own_kind_and_no_other(cli, folder):
    for own, commands in COMMANDS.items():
        for command, target in ((c, t) for c in commands for t in RESULTS):
            before = (folder / target).read_bytes()
            result = cli(*command, target)
            assert (result.exit_code == 0) == (target == own), result.output
            assert target == own or (folder / target).read_bytes() == before


def test_a_run_does_not_replace_a_result_that_has_anothers_name(cli, folder):
    (folder / "other").mkdir()
    shutil.copy("model.zarr.zip", "other/report.html")
    assert "holds a model" in cli("wrap", "runs.npz", "--predictions", "p", "--out", "other").stderr


def test_the_studies_replace_neither_a_runs_report_nor_a_users_table(cli, folder):
    command, quick = ("reproduce", "pendulum", "--quick", "--out", "."), folder / "quick"
    (quick / "pendulum").mkdir(parents=True)
    (quick / "pendulum/table-1.csv").write_text("mine")
    assert "table-1.csv was not written" in cli(*command).stderr
    shutil.copy("report.html", quick)
    assert "holds the report of a model" in cli(*command).stderr


def test_bands_to_which_the_user_has_added_are_not_replaced(cli, folder):
    command = ("predict", "model.zarr.zip", "new.npz", "--out")
    for name in ("b.csv", "b.npz", "b.nc") * 2:
        assert cli(*command, name).exit_code == 0
    lines = (folder / "b.csv").read_text().splitlines()
    (folder / "b.csv").write_text("\n".join([f"{lines[0]},measured", f"{lines[1]},1.5"]))
    np.savez("b.npz", **dict(np.load("b.npz")), measured=np.ones(3))
    bands = xarray.load_dataset("b.nc")
    bands.assign(measured=bands["center"]).to_netcdf("b.nc")
    for name in ("b.csv", "b.npz", "b.nc"):
        assert "not all of it" in cli(*command, name).stderr
