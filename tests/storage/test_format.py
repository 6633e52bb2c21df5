"""What a file holds is declared, and a file cannot ask for more memory than it accounts for."""

import json
import zipfile
from pathlib import Path

import numpy as np
import pytest

import cdeeponet as cd
from cdeeponet.storage.archive import FORMAT_VERSION, read_archive, write_archive

CURRENT = Path(__file__).parent / f"format-{FORMAT_VERSION}"


def contents(path):
    with zipfile.ZipFile(path) as archive:
        return json.loads(archive.read("zarr.json"))["attributes"]["contents"]


@pytest.mark.parametrize("path", sorted(CURRENT.rglob("*.zip")), ids=lambda path: path.name)
def test_a_file_of_the_current_version_is_saved_again_as_it_was(path, tmp_path):
    """If this fails, the format has changed: raise its version, and migrate."""
    cd.load(path, model=lambda inputs: inputs).save(tmp_path / "again.zip")
    assert contents(tmp_path / "again.zip") == contents(path)


def test_negative_zeros_survive(tmp_path):
    write_archive(tmp_path / "m.zip", {"zeros": np.full(5, -0.0)})
    assert np.signbit(read_archive(tmp_path / "m.zip")["zeros"]).all()


def base(tree):
    return tree["operator"]["parts"][0]["state"]


ABSURD = {
    "width": ("deeponet-scale", lambda t: base(t)["model"]["params"].update(width=10**9)),
    "depth": ("deeponet-scale", lambda t: base(t)["model"]["params"].update(depth=10**10)),
    "blocks": ("local-scale", lambda t: base(t)["model"]["params"].update(depth=10**10)),
    "spread": (
        "local-scale",
        lambda t: t["operator"]["state"]["model"]["params"].update(width=10**6),
    ),
    "inputs": (
        "local-scale",
        lambda t: base(t)["normaliser"].update(shapes=[["inputs", [10**11]]]),
    ),
    "kernel": ("kernel-scale", lambda t: base(t)["facts"].update(sizes=np.full(3, 10**4))),
    "grid": (
        "kernel-scale",
        lambda t: t["scorer"]["schema"]["grid"].update(coords=(np.arange(10**4),) * 3),
    ),
}


@pytest.mark.parametrize("case", ABSURD)
def test_absurd_sizes_under_a_valid_checksum_are_refused(case, tmp_path):
    name, change = ABSURD[case]
    change(tree := read_archive(CURRENT / f"{name}.zarr.zip"))
    write_archive(tmp_path / "m.zip", tree)
    with pytest.raises(cd.CdeeponetError, match=r"model file|is not valid"):
        cd.load(tmp_path / "m.zip")
