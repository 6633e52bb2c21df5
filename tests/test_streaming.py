"""Data on disk takes the code path of data in memory, with every size made small."""

import tracemalloc

import h5py
import numpy as np
import pytest
import zarr
from helpers import assert_same_band, echo, noisy
from hypothesis import given
from hypothesis import strategies as st

import cdeeponet as cd
from cdeeponet.conformal.sorted_scores import SortedScores
from cdeeponet.data.stored import Source


@pytest.fixture
def small(monkeypatch):
    monkeypatch.setattr("cdeeponet.data.stored.STREAM_ABOVE", 1000)
    monkeypatch.setattr("cdeeponet.conformal.ordering.PIECE", 16)
    monkeypatch.setattr("cdeeponet.conformal.ordering._SAMPLES", 4)


def on_disk(array, path, kind):
    if kind == "zarr":
        return zarr.create_array(path, data=array, chunks=(16, *array.shape[1:]))
    if kind == "hdf5":
        return h5py.File(path, "w").create_dataset("a", data=array, chunks=True)
    np.save(path.with_suffix(".npy"), array)
    return np.load(path.with_suffix(".npy"), mmap_mode="r")


def test_the_external_sort_gives_the_very_same_scores(small):
    @given(st.integers(0, 2**32 - 1), st.booleans(), st.booleans(), st.booleans())
    def check(seed, tied, ragged, clustered):
        rng = np.random.default_rng(seed)
        scores = rng.normal(size=(40, 7, 2)).round(0 if tied else 9)
        scores[(rng.random(scores.shape) < 0.3 * ragged)] = np.nan
        units = np.arange(40) // (3 if clustered else 1)
        stored = cd.Stored(Source(scores.__getitem__, scores.shape, scores.dtype))
        masses = np.tile(np.arange(1, 1400) / 100, (2, 1))
        found, expected = (SortedScores.of(s, units).reaching(masses) for s in (stored, scores))
        np.testing.assert_equal(found, expected)

    check()


@pytest.mark.parametrize("kind", ["zarr", "hdf5", "memmap"])
@pytest.mark.parametrize("guarantee", ["pointwise", "per-location", "simultaneous"])
def test_streamed_data_gives_the_bands_of_data_in_memory(
    tmp_path, small, kind, guarantee, monkeypatch
):
    memory = noisy(200)
    arrays = (
        on_disk(a, tmp_path / n, kind) for n, a in [("f", memory.inputs), ("u", memory.outputs)]
    )
    disk = cd.OperatorData(next(arrays), None, next(arrays))
    rows = np.random.default_rng(0).permutation(200)
    found = []
    for data in (memory, disk):
        train, cal, test = data[rows[:80]], data[rows[80:140]], data[rows[140:]]
        calibrated = cd.calibrate(cd.fit(train, "deeponet", steps=3), cal, guarantee=guarantee)
        band = calibrated.predict(test.inputs, spool=tmp_path)
        band.save(tmp_path / "b.npz")
        found.append((band, calibrated.evaluate(test).as_dict()))
    assert disk[rows].on_disk and isinstance(band.upper, cd.Stored)
    assert_same_band(found[0][0], found[1][0])
    assert found[0][1] == found[1][1]
    np.testing.assert_equal(np.load(tmp_path / "b.npz")["upper"], band.upper[:])


def test_blocks_do_not_change_the_figures():
    cal, test = noisy(100), noisy(300, seed=1)
    whole, piecemeal = cd.Given(), cd.Given()
    piecemeal.block_size = 50
    first, second = (cd.calibrate(operator, cal).evaluate(test) for operator in (whole, piecemeal))
    assert first.as_dict() == second.as_dict()


def test_training_moves_its_window_over_all_the_functions(monkeypatch):
    monkeypatch.setattr("cdeeponet.training.fitting.WINDOW", 32 * 12)
    monkeypatch.setattr("cdeeponet.training.job._STEPS_ON_A_WINDOW", 2)
    data, shown, block = noisy(150), set(), cd.OperatorData.block
    sizes = []

    def watched(self, rows=slice(None)):
        part = block(self, rows)
        if not isinstance(rows, slice):
            shown.update(part.query.fingerprints)
            sizes.append(len(part))
        return part

    monkeypatch.setattr(cd.OperatorData, "block", watched)
    cd.fit(data, "deeponet", "point", steps=80)
    assert (len(shown), max(sizes)) == (150, 32)


def test_splitting_copies_nothing():
    data = noisy(2000, points=1000)
    tracemalloc.start()
    train, cal = data.split(0.5, 0.5)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < data.outputs.nbytes / 10
    assert type(train.inputs) is np.ndarray
    assert cd.calibrate(cd.wrap(echo), cal).evaluate(train).coverage > 0.94
