import pytest
from helpers import echo, noisy

import cdeeponet as cd
from cdeeponet import registry
from cdeeponet_plugins.models.deeponet import DeepONet
from cdeeponet_plugins.scores import Residual

pytestmark = pytest.mark.usefixtures("fresh_registry")

OFFER = """
from cdeeponet import hookimpl

@hookimpl
def cdeeponet_scores():
    return {%r: "cdeeponet_plugins.scores:Residual"}
"""


@pytest.fixture
def install(tmp_path, monkeypatch):
    def install(name, source):
        (tmp_path / f"{name}.py").write_text(source)
        (info := tmp_path / f"{name}-1.dist-info").mkdir()
        (info / "METADATA").write_text(f"Name: {name}\nVersion: 1\n")
        (info / "entry_points.txt").write_text(f"[cdeeponet]\n{name} = {name}\n")
        monkeypatch.syspath_prepend(tmp_path)

    return install


def test_an_entry_point_adds_a_name_and_a_broken_one_harms_nothing(install, cli):
    install("a_broken", "raise ImportError('no libfoo')")
    install("extra", OFFER % "mine")
    assert isinstance(cd.resolve(cd.ScoreFunction, "mine"), Residual)
    listing = cli("plugins").stdout
    assert "[extra]" in listing
    assert "a_broken failed to load: ImportError('no libfoo')" in listing


def test_a_name_clash_is_raised_only_when_the_name_is_used(install):
    install("rival", OFFER % "normalized")
    assert isinstance(cd.resolve(cd.ScoreFunction, "residual"), Residual)
    with pytest.raises(cd.PluginError, match=r"claimed by .*rival"):
        cd.resolve(cd.ScoreFunction, "normalized")


def test_an_instance_needs_a_name_only_to_be_saved(tmp_path):
    class Mine(Residual):
        pass

    calibrated, path = cd.calibrate(cd.wrap(echo), noisy(30), Mine()), tmp_path / "m.zarr.zip"
    with pytest.raises(cd.PluginError, match="register"):
        calibrated.save(path)
    cd.register("mine", Mine)
    calibrated.save(path)
    assert isinstance(cd.load(path, echo).scorer.score, Mine)
    registry.catalogue.cache_clear()
    with pytest.raises(cd.PluginError, match="needs the score 'mine' from"):
        cd.load(path, echo)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: DeepONet(widht=3), "Did you mean 'width'"),
        (lambda: DeepONet(width=0), "width=0 is not valid"),
        (lambda: cd.problem("pendulum", length=float("nan")), "length=nan"),
        (lambda: cd.problem("swing"), "Choose from: .*pendulum"),
    ],
)
def test_bad_settings_name_their_cause(make, message):
    with pytest.raises(cd.SettingsError, match=message):
        make()
