import os

import numpy as np
import pytest
import scipy.io
import torch

import cdeeponet as cd

F, U = np.random.default_rng(0).normal(size=(2, 8, 5))
T = np.linspace(2, 3, 5)


def save(path, **arrays):
    if path.suffix.lower() == ".mat":
        scipy.io.savemat(path, arrays, appendmat=False)
    elif path.suffix == ".pt":
        torch.save({key: torch.tensor(value) for key, value in arrays.items()}, path)
    else:
        np.savez(path, **arrays)
    return path


@pytest.mark.parametrize("name", ["runs.npz", "runs.pt", "runs.mat", "RUNS.MAT"])
def test_each_format_gives_the_same_data(tmp_path, name):
    data = cd.read(save(tmp_path / name, F=F, U=U, t=T))
    np.testing.assert_equal((data.inputs, data.coords, data.outputs), (F, T, U))


def test_inputs_and_outputs_may_have_a_file_each(tmp_path):
    np.save(tmp_path / "a.npy", F)
    np.save(tmp_path / "b.npy", U)
    data = cd.read(tmp_path / "a.npy", tmp_path / "b.npy")
    np.testing.assert_equal((data.inputs, data.outputs), (F, U))


def test_several_inputs_a_mask_and_a_matlab_row_of_parameters(tmp_path):
    mask = np.broadcast_to(T < 2.9, U.shape)
    path = save(tmp_path / "r.mat", f=F, k=F[:, 0], u=np.where(mask, U, np.nan), mask=mask)
    data = cd.read(path, inputs=["f", "k"])
    assert data.query.shapes == {"f": (5,), "k": (1,)}
    assert data.observed.sum() == 32


def test_an_ambiguous_file_lists_its_arrays(tmp_path):
    path = save(tmp_path / "r.npz", load=F, strain=U)
    with pytest.raises(cd.DataError, match=r"load \(8, 5\), strain \(8, 5\).*--inputs"):
        cd.read(path)
    with pytest.raises(cd.DataError, match=r"Unknown key 'lod'.*load, strain"):
        cd.read(path, inputs="lod")
    np.testing.assert_equal(cd.read(path, outputs="load").inputs, U)


@pytest.mark.parametrize("suffix", [".npz", ".pt", ".mat"])
@pytest.mark.parametrize("kept", [0, 0.5])
def test_a_cut_file_is_called_damaged(tmp_path, suffix, kept):
    path = save(tmp_path / f"r{suffix}", f=F, u=U)
    path.write_bytes(path.read_bytes()[: int(kept * path.stat().st_size) - (kept > 0) * 20])
    with pytest.raises(cd.FileError, match="damaged"):
        cd.read(path)


@pytest.mark.parametrize("suffix", [".npz", ".npy", ".pt"])
def test_opening_a_file_runs_no_code_from_it(tmp_path, suffix):
    class Trap:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    path, payload = tmp_path / f"r{suffix}", np.array([Trap()], dtype=object)
    {".npz": np.savez, ".npy": np.save, ".pt": lambda p, v: torch.save(v, p)}[suffix](path, payload)
    with pytest.raises(cd.FileError):
        cd.read(path)
    assert not (tmp_path / "ran").exists()


def test_the_pickled_pair_of_deepxde_opens(tmp_path):
    pair = np.empty(2, dtype=object)
    pair[:] = np.asfortranarray(F).astype(">f8"), T[:, None]
    data = cd.read(save(tmp_path / "r.npz", X=pair, y=U))
    np.testing.assert_equal((data.inputs, data.coords, data.outputs), (F, T, U))


def test_public_files_open(shared):
    assert len(cd.read(shared / "antiderivative/antiderivative_aligned_train.npz")) == 150
    assert cd.read(shared / "darcy/darcy_train_16.pt").outputs.shape == (1000, 16, 16)
    assert cd.read(shared / "burgers/burgers_test_16.pt").outputs.shape == (400, 17, 16)
    data = cd.read(shared / "reaction-diffusion/data.mat", inputs="f_vali")
    assert data.names.outputs == "u_vali"
    assert data.names.coords == ("x", "t")


def test_parameters_called_x0_and_x1_are_not_taken_for_unaligned_rows(tmp_path):
    path = save(tmp_path / "r.npz", x0=F[:, 0], x1=F[:, 1], f=F, u=U, t=T)
    for inputs in (["x0", "x1"], None):
        data = cd.read(path, inputs=inputs, outputs="u")
        np.testing.assert_equal((data.coords, data.outputs), (T, U))
