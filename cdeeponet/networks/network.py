"""The base of a module that has more to offer than `forward`."""

from typing import ClassVar

from torch import Tensor, nn

from cdeeponet.interfaces.batch import Batch


class Network(nn.Module):
    """A module for `OperatorModel.build`, with extras that a subclass may override.

    A plain `torch.nn.Module` is treated as if it had these defaults.
    """

    allows_cuda_graph: ClassVar[bool] = False
    """True if a training step changes no Python state, so that a GPU may record and replay it."""
    values_in_a_piece: int | None = None
    """About how many output values to compute at a time, where the usual few thousand are slow."""
    validation_interval: int = 0
    """The fewest steps between two validations, for a network whose `forward` is costly."""

    def training_step(self, batch: Batch) -> tuple[Tensor | None, Tensor | float]:
        """The output to train on, and a term to add to the head's loss.

        Without an output, that term is the whole loss. The model then says that it is not trained
        `by_gradient`, and gets its head afterwards.
        """
        return self(batch), 0.0

    def forward_with_features(self, batch: Batch) -> tuple[Tensor, Tensor | None]:
        """The output, and any `(N, P, C, K)` features that predict the size of its error."""
        return self(batch), None

    def on_validation(self, train: Batch, held_out: Batch) -> None:
        """Called in evaluation mode, each time that the held-out loss is measured. Changes to its
        buffers carry over into training."""

    def share_of_rate(self) -> float:
        """A factor on the scheduled rate of the next step.

        Any state that it depends on must be in buffers, which a checkpoint keeps.
        """
        return 1.0

    def on_final_weights(self) -> None:
        """Called once its weights will not change again, so that it may cache what they give."""
