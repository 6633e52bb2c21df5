from torch import Tensor

from cdeeponet import UncertaintyHead


class Laplace(UncertaintyHead):
    """A centre and a spread, trained by the likelihood of a Laplace distribution."""

    slots = 2

    def loss(self, output: Tensor, target: Tensor) -> Tensor:
        center, spread, _ = self.read(output[None])
        return spread.log() + (target - center).abs() / spread

    def read(self, members: Tensor) -> tuple[Tensor, ...]:
        center, log_spread = members[0].unbind(-1)
        spread = log_spread.clamp(-12, 12).exp()
        return center, spread, spread
