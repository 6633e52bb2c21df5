"""`load`: a calibrated operator from its file."""

from collections.abc import Callable
from typing import Any

from cdeeponet.conformal.calibrated import Calibrated
from cdeeponet.errors import FileError
from cdeeponet.files.paths import PathLike
from cdeeponet.operators.blend import Blend
from cdeeponet.operators.operator import Operator, Origin
from cdeeponet.operators.wrapped import wrap
from cdeeponet.storage.archive import read_archive


def load(
    path: PathLike, model: Callable[..., Any] | None = None, device: str | None = None
) -> Calibrated:
    """Open what `Calibrated.save` wrote. No code runs from the file.

    Args:
        path: The model file.
        model: The function that was wrapped, if one was: a file holds its calibration only.
        device: "cpu", "cuda" or "cuda:N"; by default a GPU when there is one.
    """
    state = read_archive(path)

    def restore(stored: dict[str, Any]) -> Operator:
        if stored["kind"] == "wrapped":
            if model is None:
                raise FileError(
                    f"{path} holds the calibration of a wrapped model, but not the model. "
                    "Open it in Python with cdeeponet.load(path, model=your_function)."
                )
            return wrap(model)
        if stored["kind"] == "blend":
            return Blend([restore(part) for part in stored["parts"]], stored["weights"])
        from cdeeponet.operators.learned import Learned  # the only kind that needs torch

        return Learned.restore(stored, stored["base"] and restore(stored["base"]), device)

    operator = restore(state["operator"])
    operator.origin = Origin(**state["origin"])
    return Calibrated.restore(state, operator)
