import zipfile

import pytest
from helpers import assert_same_band, echo, noisy

import cdeeponet as cd
from cdeeponet.storage import archive


@pytest.fixture
def saved(tmp_path):
    path = tmp_path / "m.zarr.zip"
    cd.calibrate(cd.wrap(echo), noisy(40)).save(path)
    return path


def test_one_file_restores_the_same_bands_and_remembers_its_training(
    calibrated, pendulum, tmp_path
):
    train, _, test = pendulum
    calibrated.save(tmp_path / "m.zarr.zip")
    assert [path.name for path in tmp_path.iterdir()] == ["m.zarr.zip"]
    loaded = cd.load(tmp_path / "m.zarr.zip")
    assert_same_band(
        loaded.predict(test.inputs, alpha=0.2), calibrated.predict(test.inputs, alpha=0.2)
    )
    with pytest.raises(cd.GuaranteeError):
        cd.calibrate(loaded.operator, train)


def test_a_wrapped_model_is_given_again_when_loading(saved):
    inputs = noisy(3, seed=1).inputs
    expected = cd.calibrate(cd.wrap(echo), noisy(40)).predict(inputs)
    assert_same_band(cd.load(saved, model=echo).predict(inputs), expected)
    with pytest.raises(cd.FileError, match="model=your_function"):
        cd.load(saved)


def test_a_missing_chunk_is_noticed(saved, tmp_path):
    with zipfile.ZipFile(saved) as whole, zipfile.ZipFile(tmp_path / "cut.zip", "w") as cut:
        chunk = next(name for name in whole.namelist() if "/c/" in name)
        for name in set(whole.namelist()) - {chunk}:
            cut.writestr(name, whole.read(name))
    with pytest.raises(cd.FileError, match="checksum"):
        cd.load(tmp_path / "cut.zip", echo)


def test_a_newer_format_says_so(saved, monkeypatch):
    monkeypatch.setattr(archive, "FORMAT_VERSION", 0)
    with pytest.raises(cd.FileError, match="Upgrade cdeeponet"):
        cd.load(saved, echo)


def test_a_failed_save_leaves_the_earlier_file(saved, monkeypatch):
    def full(*args, **kwargs):
        raise OSError(28, "No space left on device")

    before = saved.read_bytes()
    monkeypatch.setattr("zarr.Group.create_array", full)
    with pytest.raises(cd.FileError, match="No space left"):
        cd.calibrate(cd.wrap(echo), noisy(50)).save(saved)
    assert saved.read_bytes() == before
    assert list(saved.parent.iterdir()) == [saved]
