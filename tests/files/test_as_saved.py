"""Arrays are read as they were saved, and what is not asked for does no harm."""

import struct
import subprocess
import sys
from pathlib import Path

import h5py
import numpy as np
import pytest
import scipy.io
import scipy.sparse
import torch
from helpers import noisy

import cdeeponet as cd

pytestmark = pytest.mark.usefixtures("in_tmp")
RNG = np.random.default_rng(0)
F, U, NODES = RNG.normal(size=(8, 3)), RNG.normal(size=(8, 10)), RNG.random((10, 2))
REGIMES = ["hot", "cold"] * 4


def test_an_array_called_mask_may_be_the_input():
    solid = RNG.random(U.shape) < 0.5
    np.savez("a.npz", mask=solid, u=U)
    data = cd.read("a.npz", inputs="mask", outputs="u")
    assert data.mask is None and (data.inputs == solid).all()


def matlab_object(name, kind):
    """As MATLAB writes a string or a date: an opaque array around a reference."""

    def element(code, content):
        return struct.pack("<II", code, len(content)) + content + bytes(-len(content) % 8)

    shape = element(5, struct.pack("<ii", 6, 1)) + element(1, b"")
    reference = element(6, struct.pack("<II", 13, 0)) + shape + element(6, bytes(24))
    names = b"".join(element(1, text.encode()) for text in (name, "MCOS", kind))
    return element(14, element(6, struct.pack("<II", 17, 0)) + names + element(14, reference))


def test_matlab_objects_and_sparse_matrices_do_no_harm_and_cells_hold_labels(in_tmp):
    others = {"K": scipy.sparse.eye(10**5, format="csc"), "z": 1j * U, "note": "rig 3"}
    scipy.io.savemat("a.mat", {"f": F, "u": U, "regime": np.array(REGIMES, dtype=object), **others})
    with (in_tmp / "a.mat").open("ab") as file:
        file.write(matlab_object("title", "string") + matlab_object("when", "datetime"))
    data = cd.read("a.mat", groups="regime")
    np.testing.assert_equal((data.outputs, data.groups), (U, REGIMES))
    for key, cause in {"K": "sparse", "z": "complex", "when": "date or other object"}.items():
        with pytest.raises(cd.DataError, match=cause):
            cd.read("a.mat", inputs=key, outputs="u")


def test_cells_hold_labels_in_the_new_matlab_format_too(in_tmp):
    with h5py.File("a.mat", "w", userblock_size=512) as file:
        file["f"], file["u"] = F.T, U.T
        for number, text in enumerate(REGIMES):
            file[f"#refs#/{number}"] = np.array([[ord(letter)] for letter in text], "u2")
            file[f"#refs#/{number}"].attrs["MATLAB_class"] = np.bytes_("char")
        references = [[file[f"#refs#/{number}"].ref for number in range(8)]]
        file.create_dataset("regime", data=references, dtype=h5py.ref_dtype)
        file["regime"].attrs["MATLAB_class"] = np.bytes_("cell")
    with (in_tmp / "a.mat").open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\x00\x02IM")
    assert cd.read("a.mat", groups="regime").groups.tolist() == REGIMES


def test_complex_and_sparse_tensors_do_no_harm():
    u = torch.tensor(U)
    torch.save(
        {"f": torch.tensor(F), "u": u, "z": 1j * u, "K": u.to_sparse(), "r": REGIMES}, "a.pt"
    )
    data = cd.read("a.pt", groups="r")
    np.testing.assert_equal((data.outputs, data.groups), (U, REGIMES))


@pytest.mark.parametrize("stored", [NODES, NODES.T], ids=["(P, d)", "(d, P)"])
def test_coordinates_may_have_a_file_of_their_own(stored):
    np.savez("a.npz", f=F, u=U), np.save("coords.npy", stored), np.savetxt("coords.txt", stored)
    for name in ("coords.npy", "coords.txt"):
        np.testing.assert_allclose(cd.read("a.npz", coords=name).coords, NODES)


def test_times_by_mesh_nodes_keep_their_shape_to_the_file_of_bands(cli):
    t, u = np.array([0, 1, 3.0, 4, 7, 9]), RNG.normal(size=(100, 6, 10))
    np.savez("a.npz", p=u + 0.1 * RNG.normal(size=u.shape), u=u, t=t, coords=NODES.T)
    data = cd.read("a.npz", inputs="p", outputs="u")
    np.testing.assert_equal(data.domain.points[0, 23], [t[2], *NODES[3]])
    assert not cli("wrap", "a.npz", "--predictions", "p", "--outputs", "u", "--out", "o").exit_code
    for name in ("b.csv", "b.nc", "b.nc", "b.npz"):
        assert not cli("predict", "o/model.zarr.zip", "a.npz", "--out", name).exit_code
    assert np.load("b.npz")["upper"].shape == u.shape


def test_only_some_arrays_may_have_their_runs_last(cli):
    mu, u = RNG.normal(size=(100, 2)), RNG.normal(size=(10, 100))
    np.savez("a.npz", mu=mu, u=u, x=u + 1, y=u + 2)
    keys = {"inputs": "mu", "outputs": "u"}
    with pytest.raises(cd.DataError, match="--runs-last"):
        cd.read("a.npz", **keys)
    data = cd.read("a.npz", **keys, coords=["x", "y"], runs_last=True)
    np.testing.assert_equal((data.inputs, data.outputs, data.coords[..., 1]), (mu, u.T, u.T + 2))
    cli(
        "run",
        "a.npz",
        "--inputs=mu",
        "--outputs=u",
        "--runs-last",
        "--model=kernel",
        "--steps=2",
        "--out=o",
    )
    np.savez("two.npz", mu=mu[:2])  # whose shape cannot tell
    cli("predict", "o/model.zarr.zip", "two.npz", "--out", "b.npz")
    np.testing.assert_equal(np.load("b.npz")["center"], cd.load("o/model.zarr.zip").center(mu[:2]))


@pytest.mark.parametrize("axis", [1, 2])
def test_an_axis_of_length_1_is_no_axis_of_the_grid(axis):
    np.savez("a.npz", f=F[..., None], u=np.expand_dims(U, axis), t=NODES[:, :1])
    data = cd.read("a.npz")
    np.testing.assert_equal((data.coords, data.values[..., 0]), (NODES[:, 0], U))
    calibrated = cd.calibrate(cd.wrap(lambda f: np.zeros((len(f), 10))), data)
    assert calibrated.center(F).shape == (8, 10, 1)


def command(*words, before="", **options):
    code = f"{before}\nfrom cdeeponet.cli.main import main\nmain()"
    return subprocess.run(
        [sys.executable, "-c", code, *words], stderr=subprocess.PIPE, text=True, **options
    )


@pytest.mark.skipif(sys.platform != "linux", reason="it needs Linux")
@pytest.mark.parametrize("name", ["b.nc", "b.csv", "b.parquet", "b.xlsx"])
def test_a_full_disk_is_one_line_and_keeps_the_earlier_file(cli, in_tmp, name):
    data = noisy(2000)
    cd.calibrate(cd.Given(), data).save("m.zarr.zip")
    np.save("new.npy", data.inputs)
    words = ("predict", "m.zarr.zip", "new.npy", "--out", name)
    cli(*words)
    earlier = (in_tmp / name).read_bytes()
    limit = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (9000, 9000))"
    done = command(*words, before=limit)
    (line,) = (line for line in done.stderr.splitlines() if not line.startswith("Warning"))
    assert done.returncode == 1 and "Cannot write" in line
    assert (in_tmp / name).read_bytes() == earlier


@pytest.mark.skipif(sys.platform != "linux", reason="it needs Linux")
def test_standard_output_on_a_full_device_is_one_line():
    with Path("/dev/full").open("w") as full:
        done = command("plan", stdout=full)
    assert (done.returncode, done.stderr) == (
        1,
        "Error: Cannot write to standard output: No space left on device.\n",
    )
