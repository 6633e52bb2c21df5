"""Files that a release wrote must open with the same bands in every later one.

Never rewrite a fixture: a new format version gets a folder of its own.
"""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from helpers import assert_same_band, echo
from studies import design, saved, with_categories

import cdeeponet as cd
from cdeeponet.storage import archive
from cdeeponet_plugins.models.kernel import Kernel
from cdeeponet_plugins.models.local import Local

FILES = sorted(Path(__file__).parent.glob("format-*/*.zarr.zip"))


@pytest.mark.parametrize("path", FILES, ids=lambda path: f"{path.parent.name}/{path.name}")
def test_a_released_file_gives_the_bands_that_it_gave(path):
    with np.load(path.with_name(path.name.replace(".zarr.zip", ".npz"))) as expected:
        band = cd.load(path, model=echo).predict(expected["inputs"], alpha=0.2)
        for name in ("center", "lower", "upper", "p_values"):
            np.testing.assert_allclose(getattr(band, name), expected[name], rtol=1e-6, atol=1e-6)


@pytest.mark.parametrize("parent", [Kernel, Local])
def test_a_users_subclass_of_a_built_in_model_opens_too(
    parent, tmp_path, monkeypatch, fresh_registry
):
    class Mine(parent):
        pass

    path = Path(__file__).parent / "format-3" / f"{parent.__name__.lower()}-scale.zarr.zip"
    with monkeypatch.context() as old:
        old.setattr(archive, "migrated", lambda tree, version: tree)
        old.setattr(archive, "FORMAT_VERSION", 3)
        tree = archive.read_archive(path)
        tree["operator"]["base"]["model"] |= {"name": "mine", "package": "__main__"}
        archive.write_archive(tmp_path / "m.zip", tree)
    cd.register("mine", Mine)
    inputs = np.ones((1, 8))
    np.testing.assert_array_equal(*(cd.load(p).center(inputs) for p in (path, tmp_path / "m.zip")))


def test_a_model_without_a_schema_takes_tables_as_it_did(cli, in_tmp):
    """By position, except that the headers of its own table are put in their order."""
    model, inputs = Path(__file__).parent / "format-4/given-table.zarr.zip", design(5)
    for frame in (inputs[["damp", "amp", "freq"]], inputs.set_axis(["c", "b", "a"], axis=1)):
        cli("predict", model, saved(frame.assign(material="steel"), "new.csv"), "--out", "b.csv")
        np.testing.assert_allclose(pd.read_csv("b.csv")["center"], inputs.to_numpy().ravel())
    files = saved(design(), "f.csv"), saved(design().set_axis(["x", "y", "z"], axis=1), "u.csv")
    assert "100.0%" in cli("evaluate", model, *files).stdout


def test_a_model_whose_times_were_hours_keeps_them(in_tmp):
    calibrated = cd.load(Path(__file__).parent / "format-4/given-hours.zarr.zip")
    values = ("run", "time"), design().to_numpy()
    time = ("time", [12, 18, 24], {"units": "hours since 2020-01-01"})
    xr.Dataset({"f": values, "u": values}, {"time": time}).to_netcdf("a.nc")
    assert calibrated.evaluate(cd.read("a.nc", like=calibrated)).coverage == 1
    with pytest.raises(cd.DataError, match="like=model"):
        calibrated.evaluate(cd.read("a.nc"))


def test_a_released_model_still_knows_its_columns_and_categories():
    calibrated = cd.load(Path(__file__).parent / "format-5/gp-table.zarr.zip")
    table = with_categories(design(5))
    assert_same_band(calibrated.predict(table.iloc[:, ::-1]), calibrated.predict(table.to_numpy()))


@pytest.mark.parametrize("path", sorted(Path(__file__).parent.glob("format-*/meshes/*.zarr.zip")))
def test_a_released_model_of_changing_shapes_gives_the_bands_that_it_gave(path):
    with np.load(path.with_name(path.name.replace(".zarr.zip", ".npz"))) as expected:
        mesh = cd.Mesh(expected["nodes"], expected["cells"])
        band = cd.load(path).predict({"load": [1.5]}, mesh, alpha=0.2)
        for name in ("center", "lower", "upper", "p_values"):
            np.testing.assert_allclose(getattr(band, name), expected[name], rtol=1e-3)


@pytest.mark.parametrize("path", sorted(Path(__file__).parent.glob("format-*/float32/*.zarr.zip")))
def test_a_released_model_in_single_precision_gives_the_bands_that_it_gave(path):
    with np.load(path.with_name(path.name.replace(".zarr.zip", ".npz"))) as expected:
        band = cd.load(path).predict(expected["inputs"], alpha=0.2)
        for name in ("center", "lower", "upper"):
            np.testing.assert_allclose(getattr(band, name), expected[name], atol=2e-4)
