import sys

import h5py
import numpy as np
import pytest
import scipy.io
import xarray as xr
import zarr

import cdeeponet as cd

RNG = np.random.default_rng(0)
F, U = RNG.normal(size=(8, 6)), RNG.normal(size=(8, 6, 5))
X, T = np.linspace(2, 3, 6), np.linspace(0, 9, 5)
ARRAYS = {"f": F, "u": U, "x": X, "t": T}


def dataset(u=U):
    return xr.Dataset(
        {"f": (("run", "x"), F), "u": (("run", "x", "t"), u, {"units": "K"})},
        {"x": ("x", X, {"units": "m"}), "t": T},
    )


def hdf5(path, arrays=ARRAYS, **options):
    with h5py.File(path, "w", **options) as file:
        for key, array in arrays.items():
            file[key] = array


def new_matlab(path):
    hdf5(path, {key: np.atleast_2d(a).T for key, a in ARRAYS.items()}, userblock_size=512)
    with path.open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\x00\x02IM")


WRITERS = {
    "a.h5": hdf5,
    "nested.hdf5": lambda p: hdf5(p, {f"data/{key}": a for key, a in ARRAYS.items()}),
    "new.mat": new_matlab,
    "struct.mat": lambda p: scipy.io.savemat(p, {"results": ARRAYS}),
    "a.nc": lambda p: dataset().to_netcdf(p, engine="h5netcdf"),
    "runs-last.nc": lambda p: dataset().transpose(..., "run").to_netcdf(p, engine="h5netcdf"),
    "classic.nc": lambda p: dataset().to_netcdf(p, engine="scipy"),
    "a.zarr": lambda p: zarr.save_group(p, **ARRAYS),
    "xarray.zarr": lambda p: dataset().to_zarr(p, consolidated=False),
    "old.zarr": lambda p: dataset().to_zarr(p, zarr_format=2),
}


@pytest.mark.parametrize("streamed", [False, True])
@pytest.mark.parametrize("name", WRITERS)
def test_each_format_gives_the_same_arrays(tmp_path, name, streamed, monkeypatch):
    monkeypatch.setattr("cdeeponet.data.stored.STREAM_ABOVE", 100 if streamed else 2**28)
    WRITERS[name](tmp_path / name)
    data, rows = cd.read(tmp_path / name), [5, 0, 1, 7]
    assert data.on_disk == (streamed and name != "struct.mat")
    np.testing.assert_equal((data.inputs[:], data.coords, data.outputs[:]), (F, (X, T), U))
    np.testing.assert_equal(data[rows].outputs[:], U[rows])


@pytest.mark.parametrize("fill", [{"_FillValue": -999.0}, {"_FillValue": None}])
def test_missing_values_become_a_mask_and_units_are_kept(tmp_path, fill):
    u = U.copy()
    u[2, 3] = np.nan if fill["_FillValue"] else 9.969209968386869e36
    dataset(u).to_netcdf(tmp_path / "a.nc", engine="h5netcdf", encoding={"u": fill})
    with pytest.warns(cd.CdeeponetWarning, match="5 values of u"):
        data = cd.read(tmp_path / "a.nc")
    assert data.mask.sum() == U.size - 5 and not data.mask[2, 3].any()
    assert data.names.units == {"u": "K", "x": "m"}


def test_what_was_never_written_is_not_read_as_zeros(tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file["f"] = F
        file.create_dataset("u", U.shape, "f8", chunks=(2, 6, 5))[:4] = U[:4]
    with pytest.raises(cd.FileError, match="never written"):
        cd.read(tmp_path / "a.h5")


def test_several_outputs_are_channels(tmp_path):
    np.savez(tmp_path / "a.npz", f=F, p=F + 1, q=F + 2)
    data = cd.read(tmp_path / "a.npz", outputs=["p", "q"])
    assert (data.channel_axis, data.names.channels) == ((2,), ("p", "q"))


def test_runs_in_columns_are_asked_about(tmp_path):
    scipy.io.savemat(tmp_path / "a.mat", {"f": F.T, "u": 2 * F.T, "x": X})
    with pytest.raises(cd.DataError, match="--runs-last"):
        cd.read(tmp_path / "a.mat")
    data = cd.read(tmp_path / "a.mat", runs_last=True)
    np.testing.assert_equal((data.inputs, data.coords, data.outputs), (F, X, 2 * F))


def test_a_file_that_is_split_already_is_read_by_part(tmp_path):
    hdf5(tmp_path / "a.h5", {"train/f": F, "train/u": U, "test/f": -F[:3], "test/u": U[:3]})
    with pytest.raises(cd.DataError, match="train, test with part="):
        cd.read(tmp_path / "a.h5")
    np.testing.assert_equal(cd.read(tmp_path / "a.h5", part="test").inputs, -F[:3])


def test_a_missing_reader_names_the_command_that_installs_it(tmp_path, monkeypatch):
    hdf5(tmp_path / "a.h5")
    monkeypatch.setitem(sys.modules, "h5py", None)
    with pytest.raises(cd.FileError, match="pip install h5py"):
        cd.read(tmp_path / "a.h5")
