"""A calibrated operator to its file, and back."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from cdeeponet import registry
from cdeeponet.conformal.calibrated import Calibrated
from cdeeponet.conformal.folds import Folds
from cdeeponet.conformal.novelty import NoveltyDetector
from cdeeponet.conformal.online import Online
from cdeeponet.conformal.points.support import Support
from cdeeponet.conformal.reuse import CalibrationSample
from cdeeponet.conformal.rule import Rule
from cdeeponet.conformal.scorer import Scorer
from cdeeponet.conformal.shift import Shifted
from cdeeponet.conformal.split import Split
from cdeeponet.conformal.witness import Witness
from cdeeponet.errors import FileError
from cdeeponet.files.paths import PathLike
from cdeeponet.operators.blend import Blend
from cdeeponet.operators.given import Given
from cdeeponet.operators.operator import Operator
from cdeeponet.operators.origin import Origin
from cdeeponet.operators.wrapped import Wrapped
from cdeeponet.storage.archive import read_archive, write_archive
from cdeeponet.storage.migrations import checked_by_format_2

_RULES: dict[str, Callable[[dict[str, Any]], Rule]] = {
    "split": Split.restore,
    "shifted": Shifted.restore,
    "online": Online.restore,
    "folds": Folds.restore,
}


def save(calibrated: Calibrated, path: PathLike) -> None:
    witnesses: list[Witness | None] = [None] * len(calibrated.witnesses)
    parts = ("operator", "scorer", "rule", "support", "novelty", "sample")
    tree: dict[str, Any] = {name: getattr(calibrated, name).state() for name in parts}
    if _rests_on_outside_code(calibrated):
        witnesses = [
            witness and witness.confirmed(operator, calibrated.scorer)
            for operator, witness in zip(
                calibrated.scored_operators, calibrated.witnesses, strict=True
            )
        ]
    tree["witnesses"] = [witness and witness.state() for witness in witnesses]
    write_archive(path, tree | {"origin": calibrated.operator.origin.state()})


def load(
    path: PathLike,
    model: Callable[..., Any] | list[Callable[..., Any]] | None = None,
    device: str | None = None,
    functional: Callable[..., Any] | None = None,
) -> Calibrated:
    """Open what `Calibrated.save` wrote. No code runs from the file, and none is in it.

    Raises `GuaranteeError` if the model, the functional or a score plugin gives other bands than
    it did when it was calibrated.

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

    operator, origin = restore(state["operator"]), Origin.restore(state["origin"])
    for part in operator.components:  # none of which may calibrate on what the whole has seen
        part.origin = replace(part.origin, seen=origin.seen)
    operator.origin = origin
    scorer = Scorer.restore(state["scorer"], functional)
    calibrated = Calibrated(
        operator,
        scorer,
        _RULES[state["rule"]["kind"]](state["rule"]),
        Support.restore(state["support"]),
        NoveltyDetector.restore(state["novelty"]),
        CalibrationSample(**state["sample"]),
        tuple(own and Witness.restore(own, scorer.layout.grid) for own in state["witnesses"]),
    )
    for part, witness in zip(calibrated.scored_operators, calibrated.witnesses, strict=True):
        if witness is not None:
            witness.require_same(part, scorer)
    if "format 2" in state:
        witnesses = checked_by_format_2(calibrated.scored_operators, scorer, state["format 2"])
        calibrated = replace(calibrated, witnesses=witnesses)
    return calibrated


def _rests_on_outside_code(calibrated: Calibrated) -> bool:
    """Whether the bands depend on code that may have changed when the file is opened."""
    scorer = calibrated.scorer
    return (
        any(isinstance(part, Wrapped) for part in calibrated.operator.components)
        or (scorer.functional is not None and callable(scorer.functional.rule))
        or registry.record(scorer.score)["package"] != "cdeeponet"
    )
