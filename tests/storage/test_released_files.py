"""Files that a release wrote must open with the same bands in every later one.

Never rewrite a fixture: a new format version gets a folder of its own.
"""

from pathlib import Path

import numpy as np
import pytest
from helpers import echo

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
