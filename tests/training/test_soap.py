import torch

from cdeeponet.training.soap import Soap


def descend(make_step, steps=150):
    """The loss left in a least-squares problem whose inputs are badly scaled and mixed."""
    random = torch.Generator().manual_seed(0)
    x = torch.randn(200, 8, generator=random) * torch.logspace(0, -3, 8)
    x = x @ torch.linalg.qr(torch.randn(8, 8, generator=random)).Q
    y = x @ torch.randn(8, 4, generator=random)
    weights = [torch.zeros(shape, requires_grad=True) for shape in [(4, 8), (4, 8), (4,)]]
    step = make_step(weights)
    for number in range(steps):
        for weight in weights:
            weight.grad = None
        loss = (x @ (weights[0] + weights[1]).T + weights[2] - y).square().mean() / 10
        loss.backward()
        step(number, 0.05 * (1 - number / steps))
    return float(loss.detach()), weights


def ours(rotate):
    def make_step(weights):
        optimizer = Soap(weights, 0.01 * (not rotate), rotate)

        def step(number, rate):
            optimizer.step(torch.tensor(rate))
            if number % 10 == 0:
                optimizer.refresh(exactly=number == 0)

        return step

    return make_step


def test_without_rotation_it_is_adamw():
    def reference(weights):
        optimizer = torch.optim.AdamW(weights, weight_decay=0.01)

        def step(_, rate):
            optimizer.param_groups[0]["lr"] = rate
            optimizer.step()

        return step

    torch.testing.assert_close(
        descend(ours(False), 20)[1], descend(reference, 20)[1], atol=1e-3, rtol=0
    )


def test_rotation_overcomes_bad_conditioning():
    assert descend(ours(True))[0] < 0.2 * descend(ours(False))[0]
