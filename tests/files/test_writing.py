import csv

import numpy as np
import pytest
import scipy.io
import xarray as xr

import cdeeponet as cd

RNG = np.random.default_rng(0)
DEPTH = np.array([1.0, 2.0, 5.0])


@pytest.fixture(scope="module")
def band():
    coords = {"depth": ("depth", DEPTH, {"units": "m"}), "channel": ["=heat", "salt"]}
    truth = xr.DataArray(
        RNG.normal(size=(40, 3, 2)), coords, ("run", "depth", "channel"), "T", {"units": "K"}
    )
    data = cd.OperatorData(truth + 0.1 * RNG.normal(size=truth.shape), None, truth)
    return cd.calibrate(cd.Given(), data).predict(data.inputs[:4], alpha=0.2)


@pytest.mark.parametrize("name", ["b.nc", "b.zarr", None])
def test_names_units_and_coordinates_reach_labelled_formats(band, tmp_path, name):
    if name:
        band.save(tmp_path / name)
        band.save(tmp_path / name)  # over itself
    options = {"engine": "zarr", "consolidated": False} if name == "b.zarr" else {}
    found = xr.load_dataset(tmp_path / name, **options) if name else band.to_xarray()
    np.testing.assert_equal((found.upper.values, found.depth.values), (band.upper, DEPTH))
    assert found.upper.dims == ("function", "depth", "channel")
    assert (found.upper.units, found.upper.long_name, found.depth.units) == ("K", "T", "m")
    assert (found.channel.values.tolist(), found.promise) == (["=heat", "salt"], band.promise)


@pytest.mark.parametrize(("name", "load"), [("b.npz", np.load), ("b.mat", scipy.io.loadmat)])
def test_plain_formats_hold_the_arrays_and_their_names(band, tmp_path, name, load):
    band.save(tmp_path / name)
    found = load(tmp_path / name)
    np.testing.assert_equal((found["lower"], found["coords"][:, 0]), (band.lower, DEPTH))
    assert found["coords_names"][0] == "depth (m)"


def test_a_table_has_a_line_for_each_value_and_no_formula(band, tmp_path):
    band.save(tmp_path / "b.csv")
    rows = list(csv.DictReader((tmp_path / "b.csv").read_text().splitlines()))
    assert [float(row["upper (K)"]) for row in rows] == band.upper.ravel().tolist()
    assert (rows[8]["function"], rows[8]["depth (m)"], rows[8]["channel"]) == ("1", "2.0", "'=heat")


@pytest.mark.parametrize("suffix", [".npz", ".mat", ".csv", ".nc", ".zarr"])
@pytest.mark.parametrize(
    ("coords", "shape"),
    [(None, ()), (None, (3, 2)), (RNG.random((4, 2)), (4,)), (RNG.random((30, 4, 2)), (4, 2))],
    ids=["scalar", "field", "scattered", "own points"],
)
def test_every_layout_is_written_and_known_as_ours(tmp_path, suffix, coords, shape):
    from cdeeponet.files.writing import holds_bands

    data = cd.OperatorData(RNG.normal(size=(30, *shape)), coords, RNG.normal(size=(30, *shape)))
    band = cd.calibrate(cd.Given(), data, guarantee="simultaneous").predict(data.inputs, coords)
    band.save(tmp_path / f"b{suffix}", exceeds=band.exceeds(0))
    assert holds_bands(tmp_path / f"b{suffix}")


def test_a_folder_of_other_data_is_not_replaced(band, tmp_path):
    xr.Dataset({"mine": ("x", DEPTH)}).to_zarr(tmp_path / "b.zarr", consolidated=False)
    with pytest.raises(cd.FileError, match="not written by cdeeponet"):
        band.save(tmp_path / "b.zarr")
