import io
import os
import pickle
import tracemalloc
import warnings
import zipfile

import h5py
import numcodecs
import numpy as np
import pytest
import scipy.io
import torch
import xarray as xr
import zarr
from hypothesis import given, settings
from hypothesis import strategies as st

import cdeeponet as cd

F, U = np.random.default_rng(0).normal(size=(2, 8, 5))
HUGE = (10**6, 10**5)


def npy_header():
    file = io.BytesIO()
    np.lib.format.write_array_header_1_0(
        file, {"descr": "<f8", "fortran_order": False, "shape": HUGE}
    )
    return file.getvalue()


def npz(path):
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("f.npy", npy_header())


def hdf5(path, name="u", shape=HUGE):
    with h5py.File(path, "w") as file:
        file.create_dataset(name, shape, "f8", chunks=True)


def matlab(path):
    scipy.io.savemat(path, {"u": np.zeros((7, 9))})
    path.write_bytes(
        path.read_bytes().replace(np.int32([7, 9]).tobytes(), np.int32(HUGE).tobytes())
    )


def nested(depth, breadth):
    tree = [torch.zeros(2)]
    for _ in range(depth):
        tree = [tree] * breadth
    return tree


DECLARING = {
    "a.npy": lambda p: p.write_bytes(npy_header()),
    "a.npz": npz,
    "a.mat": matlab,
    "a.h5": hdf5,
    "a.nc": hdf5,
    "deep.h5": lambda p: hdf5(p, "g/" * 40 + "u", (2,)),
    "a.zarr": lambda p: zarr.create_array(p, shape=HUGE, dtype="f8"),
    "a.pt": lambda p: torch.save({"u": torch.zeros(1).expand(HUGE)}, p),
    "deep.pt": lambda p: torch.save(nested(40, 1), p),
    "wide.pt": lambda p: torch.save(nested(20, 9), p),
}


@pytest.mark.parametrize("name", DECLARING)
def test_a_small_file_that_declares_too_much_is_refused_without_allocating(tmp_path, name):
    DECLARING[name](tmp_path / name)
    tracemalloc.start()
    try:
        with pytest.raises(cd.FileError, match="declares"):
            cd.read(tmp_path / name)
        assert tracemalloc.get_traced_memory()[1] < 50e6
    finally:
        tracemalloc.stop()


def test_a_zarr_codec_that_unpickles_is_refused(tmp_path):
    class Trap:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    path = tmp_path / "a.zarr"
    zarr.create_array(path, shape=(1,), dtype="u1", zarr_format=2, compressors=numcodecs.Pickle())
    (path / "0").write_bytes(pickle.dumps(Trap()))
    with pytest.raises(cd.FileError, match="pickle"):
        cd.read(path, path)
    assert not (tmp_path / "ran").exists()


def labelled(engine):
    runs = xr.Dataset({"f": (("run", "x"), F), "u": (("run", "x"), U)})
    return lambda path: runs.to_netcdf(path, engine=engine)


WHOLE = {
    "a.npy": lambda p: np.save(p, F),
    "a.npz": lambda p: np.savez_compressed(p, f=F, u=U),
    "a.pt": lambda p: torch.save({"f": torch.tensor(F), "u": torch.tensor(U)}, p),
    "a.mat": lambda p: scipy.io.savemat(p, {"f": F, "u": U}, do_compression=True),
    "a.h5": labelled("h5netcdf"),
    "a.nc": labelled("scipy"),
    "a.csv": lambda p: np.savetxt(p, F, delimiter=",", fmt="%.3f"),
}


@pytest.mark.parametrize("name", WHOLE)
def test_a_damaged_file_gives_data_or_a_clear_error(tmp_path, name):
    WHOLE[name](tmp_path / name)
    whole, outcomes = (tmp_path / name).read_bytes(), []

    @settings(max_examples=40)
    @given(st.integers(0, len(whole) - 1), st.binary(max_size=3), st.booleans())
    def check(place, noise, cut):
        path = tmp_path / f"{len(outcomes)}{name}"
        path.write_bytes(whole[:place] + (b"" if cut else noise + whole[place + len(noise) :]))
        try:
            with warnings.catch_warnings(action="ignore"):
                outcomes.append(cd.read(path, path if name in ("a.npy", "a.csv") else None))
        except cd.CdeeponetError as error:
            outcomes.append(None)
            assert path.name in str(error)

    check()
    assert None in outcomes


def test_a_matlab_tag_that_would_crash_scipy_is_refused(tmp_path):
    WHOLE["a.mat"](path := tmp_path / "a.mat")
    assert len(cd.read(path)) == 8
    scipy.io.savemat(path, {"f": F, "u": U})
    path.write_bytes(
        path.read_bytes().replace(np.int32([9, 320]).tobytes(), np.int32([8, 320]).tobytes())
    )
    with pytest.raises(cd.FileError, match="unknown type 8"):
        cd.read(path)
