import shutil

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
    install("first", OFFER % "mine")
    install("second", OFFER % "mine")
    assert isinstance(cd.resolve(cd.ScoreFunction, "residual"), Residual)
    with pytest.raises(cd.PluginError, match=r"claimed by (first and second|second and first)"):
        cd.resolve(cd.ScoreFunction, "mine")


OWN_SCORE = """
from cdeeponet import hookimpl
from cdeeponet_plugins.scores import Residual

class Own(Residual):
    pass

@hookimpl
def cdeeponet_scores():
    return {%r: Own}
"""


def test_no_package_can_take_a_built_in_name(install, cli, tmp_path):
    install("usurper", OWN_SCORE % "residual")
    cd.calibrate(cd.wrap(echo), noisy(30)).save(tmp_path / "m.zip")
    assert type(cd.load(tmp_path / "m.zip", echo).scorer.score) is Residual
    assert "IGNORED: usurper claims this built-in name" in cli("plugins").stdout
    with pytest.raises(cd.SettingsError, match="is built in"):
        cd.register("residual", Residual)


def test_a_broken_offer_of_a_class_with_a_built_in_name_harms_nothing(install, tmp_path):
    install(
        "namesake",
        "from cdeeponet import hookimpl\n@hookimpl\n"
        "def cdeeponet_models(): return {'a-theirs': 'missing_module:DeepONet'}",
    )
    train, cal = noisy(60).split(0.5, 0.5)
    operator = cd.fit(train, "deeponet", steps=2)
    cd.calibrate(operator, cal).save(tmp_path / "m.zip")
    assert cd.load(tmp_path / "m.zip").operator.origin.description.startswith("deeponet")
    assert "a-theirs" in cd.fit(train, steps=2).origin.notes["Skipped"]


def test_a_file_opens_only_with_the_package_that_it_names(install, tmp_path):
    install("original", OWN_SCORE % "mine")
    cd.calibrate(cd.wrap(echo), noisy(30), "mine").save(path := tmp_path / "m.zip")
    install("other", OWN_SCORE % "mine")
    registry.catalogue.cache_clear()
    assert type(cd.load(path, echo).scorer.score).__module__ == "original"
    shutil.rmtree(tmp_path / "original-1.dist-info")
    registry.catalogue.cache_clear()
    with pytest.raises(cd.PluginError, match=r"from 'original'.* from other is another"):
        cd.load(path, echo)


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
