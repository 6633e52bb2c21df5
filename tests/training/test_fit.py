import numpy as np
import pytest
import torch
from helpers import assert_same_band

import cdeeponet as cd
from cdeeponet import toolkit
from cdeeponet_plugins.models.deeponet import DeepONet

X = np.linspace(0, 1, 12)


def pipeline(data, steps=200, model="deeponet", **options):
    train, cal, test = data.split(0.5, 0.25, 0.25)
    calibrated = cd.calibrate(cd.fit(train, model, steps=steps, **options), cal)
    return calibrated.predict(test.inputs, test.coords, alpha=0.1), test


def waves(n=240):
    a, b = np.random.default_rng(0).normal(size=(2, n, 1))
    return a * np.sin(3 * X) + b * X, a * np.cos(3 * X) + b


def relative_error(band, test):
    errors = np.where(test.observed, band.center.reshape(test.values.shape) - test.values, 0)
    return errors.std((0, 1)) / test.values.std((0, 1), where=test.observed)


def test_several_inputs_and_channels_in_their_own_units_are_all_learned():
    u, y = waves()
    k = np.random.default_rng(1).uniform(1e6, 2e6, len(u))
    outputs = np.stack([1e-3 * y, 0.1 * k[:, None] * X], axis=-1)
    band, test = pipeline(cd.OperatorData({"u": u, "k": k}, X, outputs))
    assert band.lower.shape == test.outputs.shape
    assert (relative_error(band, test) < 0.05).all()
    assert (band.contains(test.outputs).mean((0, 1)) > 0.78).all()


def test_a_tensor_grid_is_learned():
    u, y = waves()
    band, test = pipeline(cd.OperatorData(u, (X, 50 * X[:5]), y[..., None] * (1 + X[:5])))
    assert band.upper.shape == (60, 12, 5)
    assert relative_error(band, test) < 0.05


def test_ragged_functions_with_their_own_points_are_learned():
    rng = np.random.default_rng(0)
    a, x = rng.normal(size=(400, 1)), rng.uniform(size=(400, 4))
    mask = np.arange(4) < rng.integers(1, 5, size=(400, 1))
    x[~mask] = np.nan
    band, test = pipeline(cd.OperatorData(a, x[..., None], a * np.sin(3 * x), mask=mask))
    assert relative_error(band, test) < 0.05


def test_float32_outputs_far_from_zero_are_learned_as_well_as_centred_ones():
    u, y = waves()
    offset = (1e4 + 0.1 * y).astype("f4")
    far, centred = (pipeline(cd.OperatorData(u, X, outputs)) for outputs in (offset, offset - 1e4))
    assert relative_error(*far) < min(0.05, 1.2 * relative_error(*centred))


def test_scaling_the_outputs_scales_the_band():
    u, y = waves()
    small, large = (pipeline(cd.OperatorData(u, X, y * s), steps=20)[0] for s in (1, 1000))
    np.testing.assert_allclose(large.width, 1000 * small.width, rtol=1e-3)


def test_one_seed_gives_one_result_and_global_state_is_untouched():
    data = cd.problem("pendulum").sample(200, points=2)
    state = torch.get_rng_state()
    first, again, other = (pipeline(data, steps=30, seed=seed)[0] for seed in (1, 1, 2))
    assert torch.equal(state, torch.get_rng_state())
    assert_same_band(first, again)
    assert not np.array_equal(first.center, other.center)


def test_a_band_depends_on_the_batch_by_less_than_its_padding(calibrated, pendulum):
    inputs = pendulum[2].inputs
    together = calibrated.predict(inputs)
    padding = calibrated.operator.rounding + 5e-5 * (together.upper - together.lower)
    assert padding.mean() < 0.005 * (together.upper - together.lower).mean()
    for row in range(5):
        alone = calibrated.predict(inputs[row : row + 1])
        assert (np.abs(alone.upper - together.upper[row]) <= padding[row]).all()


def test_coarse_products_that_the_user_has_turned_on_change_no_band(calibrated, pendulum):
    plain = calibrated.predict(pendulum[2].inputs)
    torch.set_float32_matmul_precision("medium")
    try:
        assert_same_band(plain, calibrated.predict(pendulum[2].inputs))
        assert torch.get_float32_matmul_precision() == "medium"
    finally:
        torch.set_float32_matmul_precision("highest")


def test_a_network_that_is_nearly_exact_stays_in_double_precision():
    class Exact(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.gain = torch.nn.Parameter(torch.ones(1))

        def forward(self, batch):
            return (batch.inputs * 3 * self.gain / 3)[..., None, None]

    class Identity(cd.OperatorModel):
        def build(self, example, facts, slots):
            return Exact()

    inputs = np.random.default_rng(0).normal(size=(60, 20))
    for noise, double in ((0.0, True), (0.1, False)):
        data = cd.OperatorData(inputs, None, inputs + noise * inputs[::-1])
        assert (cd.fit(data, Identity(), "point", steps=3).rounding is None) == double


class Watched(DeepONet):
    """Records how many functions and how many coordinates each training step sees."""

    def build(self, example, facts, slots):
        network = super().build(example, facts, slots)
        network.branch.register_forward_hook(lambda m, x, y: note("branch", m, y))
        network.trunk.register_forward_hook(lambda m, x, y: note("trunk", m, y))
        return network


SEEN = {"branch": [], "trunk": []}


def note(name, module, output):
    if module.training:
        SEEN[name].append(len(output))


def watch(data, **options):
    for sizes in SEEN.values():
        sizes.clear()
    cd.fit(data, Watched(), "point", **options)
    return SEEN


def test_the_trunk_runs_once_per_distinct_coordinate_and_the_batch_size_is_obeyed():
    data = cd.problem("pendulum", sensors=5).sample(300, points=1)
    seen = watch(data, steps=5, batch_size=64)
    assert seen["branch"] == [64] * 5
    assert max(seen["trunk"]) == 5


def test_training_stops_when_held_out_functions_stop_improving():
    inputs, noise = np.random.default_rng(0).normal(size=(2, 60, 12))
    assert len(watch(cd.OperatorData(inputs, X, noise), steps=5000)["branch"]) < 1000


def test_a_deadline_that_has_passed_leaves_one_step(pendulum):
    assert len(watch(pendulum[0], seconds=1e-9)["branch"]) == 1


def test_the_scale_head_follows_the_noise():
    u, y = waves(800)
    noise = (0.01 + 0.5 * X) * np.random.default_rng(1).normal(size=y.shape)
    band, _ = pipeline(cd.OperatorData(u, X, y + noise))
    assert band.width[:, -1].mean() > 4 * band.width[:, 1].mean()


def test_a_loss_that_is_never_finite_stops_with_the_cause(pendulum):
    class Hopeless(cd.UncertaintyHead):
        def loss(self, output, target):
            return output[..., 0] * torch.nan

        def read(self, members):
            return (members[0, ..., 0],)

    with pytest.raises(cd.TrainingError, match="diverged"):
        cd.fit(pendulum[0], "deeponet", Hopeless())


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"model": "deponet"}, "Did you mean 'deeponet'"),
        ({"head": 3}, "UncertaintyHead"),
        ({"seconds": -1}, "seconds"),
        ({"steps": 0}, "steps"),
        ({"seed": 0.5}, "seed"),
        ({"device": "tpu"}, "Choose from: cpu"),
    ],
)
def test_bad_settings_name_their_cause(pendulum, options, message):
    with pytest.raises(cd.SettingsError, match=message):
        cd.fit(pendulum[0], **options)


def test_pausing_a_network_does_not_change_its_steps(pendulum):
    context = cd.Context(budget=toolkit.Budget(steps=50))
    paused, straight = (toolkit.start_training(DeepONet(), pendulum[0], context) for _ in range(2))
    assert paused.run(context, until=0.3).origin.curves[0][1][-1, 0] == 15
    first, second = (training.run(context).member(0) for training in (paused, straight))
    torch.testing.assert_close(first, second, rtol=0, atol=0)
