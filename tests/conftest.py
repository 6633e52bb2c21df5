from pathlib import Path

import pytest
from click.testing import CliRunner
from hypothesis import HealthCheck, Phase, settings

import cdeeponet as cd
from cdeeponet import registry
from cdeeponet.cli.main import main

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=60,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.register_profile("unshrunk", settings.get_profile("seeded"), phases=[Phase.generate])
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def pendulum():
    """Training, calibration and test functions on a small grid."""
    return cd.problem("pendulum", sensors=24).sample(700, seed=1).split(200, 200, 300)


@pytest.fixture(scope="session")
def fitted(pendulum):
    return cd.fit(pendulum[0], "deeponet", steps=150)


@pytest.fixture(scope="session")
def calibrated(fitted, pendulum):
    return cd.calibrate(fitted, pendulum[1])


@pytest.fixture
def shared():
    folder = Path(__file__).parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the public data sets are not beside the project")
    return folder


@pytest.fixture
def in_tmp(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture
def cli():
    """Runs the command; any exception but a clean exit fails the test."""
    return lambda *args: CliRunner().invoke(main, list(map(str, args)), catch_exceptions=False)


@pytest.fixture
def fresh_registry():
    registry.catalogue.cache_clear()
    yield
    registry.catalogue.cache_clear()
