import pytest
from helpers import assert_same_band, noisy

import cdeeponet as cd
from cdeeponet.training.learner import Learner
from cdeeponet_plugins.heads.prob import Prob
from cdeeponet_plugins.models.levels import LevelOutputs

TRAIN, CAL = noisy(120, points=8).split(0.5, 0.5)


@pytest.fixture
def steps(monkeypatch):
    """Counts the steps taken, and interrupts the one called `stop`."""
    count, step = {"taken": 0, "stop": None}, Learner.step

    def counted(*arguments):
        count["taken"] += 1
        if count["taken"] == count["stop"]:
            raise KeyboardInterrupt
        return step(*arguments)

    monkeypatch.setattr(Learner, "step", counted)
    monkeypatch.setattr("cdeeponet.training.checkpoints.SECONDS", 0.02)
    return count


def band(data=TRAIN, **options):
    return cd.calibrate(cd.fit(data, **{"steps": 40} | options), CAL).predict(CAL.inputs)


@pytest.mark.parametrize(
    "options", [{}, {"model": "local"}, {"model": "deeponet", "head": "ensemble"}]
)
def test_an_interrupted_fit_resumes_to_the_same_bands(tmp_path, steps, options):
    whole = band(**options)
    total = steps["taken"]
    steps |= {"taken": 0, "stop": 2 * total // 5}
    with pytest.raises(KeyboardInterrupt):
        band(checkpoints=tmp_path, **options)
    steps |= {"taken": 0, "stop": None}
    assert_same_band(band(checkpoints=tmp_path, **options), whole)
    assert 0 < steps["taken"] < 0.9 * total


def test_other_data_other_settings_and_damage_start_anew(tmp_path, steps):
    def taken(**options):
        steps["taken"] = 0
        band(**{"model": "deeponet", "head": "point", "checkpoints": tmp_path} | options)
        return steps["taken"]

    assert (taken(), taken()) == (40, 0)
    changed = TRAIN.outputs.copy()
    changed[7, 3] += 1e-9
    assert taken(data=cd.OperatorData(TRAIN.inputs, None, changed)) == 40
    assert (taken(seed=1), taken(batch_size=9), taken(steps=41)) == (40, 40, 41)
    for path in tmp_path.iterdir():
        damaged = bytearray(path.read_bytes())
        damaged[len(damaged) // 2 : len(damaged) // 2 + 600] = bytes(600)
        path.write_bytes(damaged)
    assert taken() == 40


def test_another_equation_starts_anew(tmp_path, steps):
    for factor, expected in [(1, 5), (1, 5), (2, 10)]:
        physics = cd.Physics(lambda u, x, y, k=factor: k * y.diff() - 1, TRAIN.inputs, range(8))
        cd.fit(TRAIN, "deeponet", "point", steps=5, physics=physics, checkpoints=tmp_path)
        assert steps["taken"] == expected


def test_an_edited_loss_or_network_starts_anew(tmp_path, steps, monkeypatch):
    def taken():
        steps["taken"] = 0
        cd.fit(TRAIN, "mlp", "prob", steps=5, checkpoints=tmp_path)
        return steps["taken"]

    assert (taken(), taken()) == (5, 0)
    loss, forward = Prob.loss, LevelOutputs.forward
    monkeypatch.setattr(Prob, "loss", lambda *arguments: loss(*arguments).clamp_max(50))
    assert (taken(), taken()) == (5, 0)
    monkeypatch.setattr(LevelOutputs, "forward", lambda *arguments: forward(*arguments).tanh())
    assert taken() == 5


def test_a_timed_fit_on_a_window_of_the_data_resumes(tmp_path, steps):
    data = noisy(3000, points=100)
    for _ in range(2):
        steps["taken"] = 0
        cd.fit(data, "mlp", "point", seconds=0.1, checkpoints=tmp_path)
    assert steps["taken"] == 0
