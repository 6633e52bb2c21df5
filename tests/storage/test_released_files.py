"""Files that a release wrote must open with the same bands in every later one.

Never rewrite a fixture: a new format version gets a folder of its own.
"""

from pathlib import Path

import numpy as np
import pytest
from helpers import echo

import cdeeponet as cd

FILES = sorted(Path(__file__).parent.glob("format-*/*.zarr.zip"))


@pytest.mark.parametrize("path", FILES, ids=lambda path: f"{path.parent.name}/{path.name}")
def test_a_released_file_gives_the_bands_that_it_gave(path):
    with np.load(path.with_name(path.name.replace(".zarr.zip", ".npz"))) as expected:
        band = cd.load(path, model=echo).predict(expected["inputs"], alpha=0.2)
        for name in ("center", "lower", "upper", "p_values"):
            np.testing.assert_allclose(getattr(band, name), expected[name], rtol=1e-6, atol=1e-6)
