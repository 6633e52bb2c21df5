"""Fill values, packing and time, as each format's conventions say."""

import h5py
import netCDF4
import numpy as np
import pandas as pd
import pytest
import xarray as xr
import zarr

import cdeeponet as cd

pytestmark = pytest.mark.usefixtures("in_tmp")
F, U = np.random.default_rng(0).normal(size=(2, 8, 5)).round(2)


def netcdf(name="a.nc", form="NETCDF4", stored=U, kind="f8", **attributes):
    with netCDF4.Dataset(name, "w", format=form) as file:
        file.createDimension("run", 8), file.createDimension("x", 5)
        file.createVariable("f", "f8", ("run", "x"))[:] = F
        u = file.createVariable(
            "u", kind, ("run", "x"), fill_value=attributes.pop("_FillValue", None)
        )
        u.set_auto_maskandscale(False)
        u.setncatts(attributes)
        u[: len(stored)] = stored
    return name


def hdf5(stored, kind, **attributes):
    with h5py.File("a.h5", "w") as file:
        file["f"], file["u"] = F, stored.astype(kind)
        file["u"].attrs.update(attributes)
    return "a.h5"


def plain_zarr(stored, kind, **attributes):
    zarr.save_group("a.zarr", f=F, u=stored.astype(kind))
    zarr.open_group("a.zarr")["u"].attrs.update(
        {k: np.asarray(v).tolist() for k, v in attributes.items()}
    )
    return "a.zarr"


def in_memory(**options):
    return xr.load_dataset(netcdf(**options))


MARKED = {
    "fill value": {"_FillValue": np.int16(9000)},
    "valid range": {"valid_range": np.int16([-500, 500])},
    "valid maximum": {"valid_max": np.int16(500)},
}


@pytest.mark.parametrize("write", [netcdf, hdf5, plain_zarr, in_memory])
@pytest.mark.parametrize("mark", MARKED)
def test_packed_values_are_unpacked_and_marked_ones_are_masked(write, mark):
    stored = np.rint((U - 1) * 100)
    stored[2, 3] = 9000
    source = write(stored=stored, kind="i2", scale_factor=0.01, add_offset=1.0, **MARKED[mark])
    with pytest.warns(cd.CdeeponetWarning, match="1 values"):
        data = cd.read(source)
    np.testing.assert_allclose(data.outputs, np.where(stored == 9000, np.nan, U), atol=1e-9)


@pytest.mark.parametrize("how", ["HDF5", "NetCDF", "packed"])
def test_runs_that_were_never_written_have_failed(how):
    if how == "HDF5":
        with h5py.File(name := "a.h5", "w") as file:
            file["f"] = F
            file.create_dataset("u", U.shape, "f8", chunks=(2, 5), fillvalue=-1.0)[:6] = U[:6]
    elif how == "packed":
        name = netcdf(stored=np.rint(100 * U[:6]), kind="i2", scale_factor=0.01)
    else:
        name = netcdf(stored=U[:6])
    with pytest.warns(cd.CdeeponetWarning, match=r"2 runs \(6, 7;"):
        np.testing.assert_allclose(cd.read(name).outputs, U[:6])


def test_cdf5_is_read_and_refused_when_cut(in_tmp):
    path = in_tmp / netcdf(form="NETCDF3_64BIT_DATA")
    np.testing.assert_equal(np.asarray(cd.read(path).outputs), U)
    (in_tmp / "cut.nc").write_bytes(path.read_bytes()[:-300])
    with pytest.raises(cd.FileError, match="damaged"):
        cd.read("cut.nc")


@pytest.mark.parametrize(("calendar", "days"), [("standard", 3), ("noleap", 2), ("360_day", 4)])
def test_dates_are_days_in_their_own_calendar_from_a_file_and_from_memory(calendar, days):
    time = xr.date_range("2024-02-27", "2024-03-01", freq="12h", calendar=calendar)[
        [0, 1, 2, 3, -1]
    ]
    dataset = xr.Dataset({"f": (("run", "time"), F), "u": (("run", "time"), U)}, {"time": time})
    dataset["lead"] = ("other", [1.0], {"units": "months since the start"})
    dataset.to_netcdf("a.nc", encoding={"time": {"units": "hours since 2000-01-01"}})
    direct = cd.OperatorData(F, None, dataset["u"])
    for data in (cd.read("a.nc"), cd.read(dataset), direct):
        assert (data.coords.tolist(), data.names.units) == (
            [0, 0.5, 1, 1.5, days],
            {"time": "days"},
        )


def test_durations_are_days_too():
    time = pd.to_timedelta(np.arange(5) * 6, "h")
    dataset = xr.Dataset({"f": (("run", "time"), F), "u": (("run", "time"), U)}, {"time": time})
    dataset.to_netcdf("a.nc")
    assert (
        cd.read("a.nc").coords.tolist()
        == cd.read(dataset).coords.tolist()
        == [0, 0.25, 0.5, 0.75, 1]
    )


@pytest.mark.filterwarnings("ignore:.*missing_value")
def test_a_mark_of_another_type_than_the_values_is_still_a_mark():
    stored = np.where(U[2, 3] == U, -999.9, U)
    with pytest.warns(cd.CdeeponetWarning, match="missing, and masked"):
        data = cd.read(netcdf(stored=stored, kind="f4", missing_value=np.float64(-999.9)))
    np.testing.assert_equal(data.mask, stored > -999)
