"""`load`: a calibrated operator from its file."""

from collections.abc import Callable
from typing import Any

from cdeeponet.conformal.calibrated import Calibrated
from cdeeponet.conformal.familiarity import Familiarity
from cdeeponet.conformal.folds import Folds
from cdeeponet.conformal.online import Online
from cdeeponet.conformal.rule import Rule
from cdeeponet.conformal.scorer import Scorer
from cdeeponet.conformal.shift import Shifted
from cdeeponet.conformal.split import Split
from cdeeponet.errors import FileError
from cdeeponet.files.paths import PathLike
from cdeeponet.operators.blend import Blend
from cdeeponet.operators.given import Given
from cdeeponet.operators.operator import Operator
from cdeeponet.operators.origin import Origin
from cdeeponet.operators.wrapped import Wrapped
from cdeeponet.storage.archive import read_archive

_RULES: dict[str, Callable[[dict[str, Any]], Rule]] = {
    "split": Split.restore,
    "shifted": Shifted.restore,
    "online": Online.restore,
    "folds": Folds.restore,
}


def load(
    path: PathLike,
    model: Callable[..., Any] | list[Callable[..., Any]] | None = None,
    device: str | None = None,
    functional: Callable[..., Any] | None = None,
) -> Calibrated:
    """Open what `Calibrated.save` wrote. No code runs from the file, and none is in it.

    Args:
        path: The model file.
        model: The function or module that was wrapped; after CV+, a list with each fold's.
        device: "cpu", "cuda" or "cuda:N"; by default a GPU when there is one.
        functional: The Python function that was calibrated for, if one was.
    """
    state = read_archive(path)
    models = iter(model if isinstance(model, list) else [model])

    def restore(stored: dict[str, Any]) -> Operator:
        if stored["kind"] == "wrapped":
            if (function := next(models, None)) is None:
                raise FileError(
                    f"{path} holds the calibration of a wrapped model, but not the model. Open it "
                    "in Python with cdeeponet.load(path, model=your_function), or after CV+ with "
                    "a list of each fold's function."
                )
            return Wrapped.restore(stored, function)
        if stored["kind"] == "given":
            return Given(**stored["keys"])
        if stored["kind"] == "blend":
            return Blend([restore(part) for part in stored["parts"]], stored["weights"])
        from cdeeponet.operators.learned import Learned  # the only kind that needs torch

        return Learned.restore(stored, stored["base"] and restore(stored["base"]), device)

    operator = restore(state["operator"])
    operator.origin = Origin.restore(state["origin"])
    return Calibrated(
        operator,
        Scorer.restore(state["scorer"], functional),
        _RULES[state["rule"]["kind"]](state["rule"]),
        Familiarity.restore(state["familiarity"]),
    )
