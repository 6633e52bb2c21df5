import multiprocessing
import os
import time
import warnings

import numpy as np
import pytest
from helpers import assert_same_band, noisy, python

import cdeeponet as cd
from cdeeponet.cli.workplace import workplace

DATA = noisy(40, points=3)
OLD, NEW = (cd.calibrate(cd.Given(), noisy(40, points=3, seed=seed)) for seed in (1, 2))
posix = pytest.mark.skipif(os.name != "posix", reason="needs fork and resource limits")


def upper(calibrated):
    with warnings.catch_warnings(action="ignore"):
        return calibrated.predict(DATA.inputs).upper.tolist()


@posix
@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_kill_during_saving_leaves_one_whole_model(tmp_path):
    path, context = tmp_path / "m.zarr.zip", multiprocessing.get_context("fork")
    start = time.monotonic()
    OLD.save(path)
    seconds = time.monotonic() - start

    def save_again_and_again(started):
        started.set()
        while True:
            NEW.save(path)

    for moment in np.random.default_rng(0).uniform(0, 2 * min(seconds, 0.05), 50):
        child = context.Process(target=save_again_and_again, args=[started := context.Event()])
        child.start()
        started.wait(10)
        time.sleep(moment)
        child.kill()
        child.join()
        assert upper(cd.load(path)) in (upper(OLD), upper(NEW))
    assert list(tmp_path.glob(".cdeeponet-*")), "no kill came during a save"


@posix
def test_a_disk_that_fills_at_any_point_leaves_the_earlier_model(tmp_path):
    OLD.save(path := tmp_path / "m.zarr.zip")
    before = path.read_bytes()
    code = """
import resource, sys, cdeeponet as cd
model = cd.load(sys.argv[1])
for room in range(0, int(sys.argv[2]), 900):
    resource.setrlimit(resource.RLIMIT_FSIZE, (room, -1))
    try:
        print(model.save(sys.argv[1]))
    except cd.FileError as error:
        print(str(error)[:12])"""
    assert set(python(code, path, len(before) - 100).splitlines()) == {"Cannot write"}
    assert [file.read_bytes() for file in tmp_path.iterdir()] == [before]


def test_1000_damaged_files_give_an_error_or_the_same_bands(tmp_path):
    OLD.save(path := tmp_path / "m.zarr.zip")
    whole, rng, refused, expected = (
        path.read_bytes(),
        np.random.default_rng(0),
        0,
        OLD.predict(DATA.inputs),
    )
    for number, place in enumerate(rng.integers(len(whole), size=1000)):
        damaged = bytearray(whole[: place if number % 4 == 0 else None])
        if number % 4:
            damaged[place] ^= 1 << rng.integers(8)
        path.write_bytes(damaged)
        try:
            assert_same_band(cd.load(path).predict(DATA.inputs), expected)
        except cd.FileError as error:
            refused += path.name in str(error)
    assert 600 < refused < 1000


def test_a_second_run_into_a_folder_is_refused_while_the_first_lasts(cli, tmp_path):
    with workplace(tmp_path):
        assert "Another run is writing" in cli("run", "pendulum", "--out", tmp_path).stderr


def test_old_results_never_stand_beside_a_new_model(tmp_path, monkeypatch):
    def write(number):
        with workplace(tmp_path) as scratch:
            for name in ("metrics.json", "model.zarr.zip", "run.toml"):
                (scratch / name).write_text(f'generator = "cdeeponet" {number}')

    def dying(source, target):
        os.replace(source, target)  # noqa: PTH105
        raise KeyboardInterrupt

    write(1)
    monkeypatch.setattr("pathlib.Path.replace", dying)
    with pytest.raises(KeyboardInterrupt):
        write(2)
    assert [(file.name, file.read_text()[-1]) for file in tmp_path.iterdir()] == [
        ("model.zarr.zip", "2")
    ]
