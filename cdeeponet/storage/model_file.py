"""A calibrated operator to its file, and back."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from cdeeponet import registry
from cdeeponet.conformal.calibrated import Calibrated
from cdeeponet.conformal.folds import Folds
from cdeeponet.conformal.full import Full
from cdeeponet.conformal.novelty import NoveltyDetector
from cdeeponet.conformal.online import Online
from cdeeponet.conformal.points.support import Support
from cdeeponet.conformal.reuse import CalibrationSample
from cdeeponet.conformal.rule import Rule
from cdeeponet.conformal.scorer import Scorer
from cdeeponet.conformal.shift import Shifted
from cdeeponet.conformal.split import Split
from cdeeponet.conformal.witness import Witness
from cdeeponet.errors import CdeeponetError, FileError, PluginError
from cdeeponet.operators.operator import Operator
from cdeeponet.operators.origin import Origin
from cdeeponet.operators.wrapped import Wrapped
from cdeeponet.parallel import main_process_only
from cdeeponet.paths import PathLike, replacing
from cdeeponet.storage.archive import read_archive, write_archive
from cdeeponet.storage.migrations import checked_by_format_2

_RULES: dict[str, Callable[[dict[str, Any]], Rule]] = {
    "split": Split.restore,
    "shifted": Shifted.restore,
    "online": Online.restore,
    "folds": Folds.restore,
    "full": Full.restore,
}


@main_process_only
def save(calibrated: Calibrated, path: PathLike) -> None:
    """Write the file. If a plugin's operator is part of it, it is first shown to open again."""
    tree: dict[str, Any] = {
        "operator": _stored(calibrated.operator),
        "origin": calibrated.operator.origin.state(),
        "scorer": calibrated.scorer.state(),
        "rule": calibrated.rule.state(),
        "support": calibrated.support.state(),
        "novelty": calibrated.novelty.state(),
        "sample": calibrated.sample.state(),
        "witnesses": [None] * len(calibrated.witnesses),
    }
    models = [part.model for part in calibrated.operator.components if isinstance(part, Wrapped)]
    functional = calibrated.scorer.functional
    function = functional.rule if functional and callable(functional.rule) else None
    # Outside code may have changed by the time that the file is opened.
    if models or function or registry.packages_in(tree) != {registry.BUILT_IN}:
        pairs = zip(calibrated.witnesses, calibrated.scored_operators, strict=True)
        tree["witnesses"] = [_confirmed(*pair, calibrated.scorer) for pair in pairs]
    with replacing(path) as scratch:
        write_archive(scratch, tree)
        if registry.packages_in(tree["operator"]) != {registry.BUILT_IN}:
            _require_reopening(scratch, models, function)


def load(
    path: PathLike,
    model: Callable[..., Any] | list[Callable[..., Any]] | None = None,
    device: str | None = None,
    functional: Callable[..., Any] | None = None,
) -> Calibrated:
    """Open what `Calibrated.save` wrote. No code runs from the file, and none is in it.

    Raises `GuaranteeError` if the model, the functional or a plugin gives other bands than
    it did when it was calibrated.

    Args:
        path: The model file.
        model: The function or module that was wrapped; after CV+, a list with each fold's.
        device: "cpu", "cuda" or "cuda:N"; by default a GPU when there is one.
        functional: The Python function that was calibrated for, if one was.
    """
    state = read_archive(path)
    models = iter(model if isinstance(model, list) else [model])
    scorer = Scorer.restore(state["scorer"], functional)
    origin = Origin.restore(state["origin"], scorer.schema)

    def restore(stored: dict[str, Any]) -> Operator:
        cls, own = registry.class_for(Operator, stored), stored["state"]
        if cls is Wrapped:
            own = own | {"model": _next_model(models, path)}
        parts = [restore(part) for part in stored["parts"]]
        try:
            operator = cls.restore(own, parts, device)
        except CdeeponetError:
            raise
        except Exception as error:
            raise FileError(f"{cls.__name__} cannot be restored from {path}: {error!r}") from error
        # No part may calibrate on what the whole has seen.
        return operator.with_origin(
            replace(operator.own_origin, seen=origin.seen, schema=origin.schema)
        )

    operator = restore(state["operator"]).with_origin(origin)
    calibrated = Calibrated(
        operator,
        scorer,
        _RULES[state["rule"]["kind"]](state["rule"]),
        Support.restore(state["support"]),
        NoveltyDetector.restore(state["novelty"]),
        CalibrationSample.restore(state["sample"]),
        tuple(own and Witness.restore(own, scorer.schema) for own in state["witnesses"]),
    )
    for part, witness in zip(calibrated.scored_operators, calibrated.witnesses, strict=True):
        if witness is not None:
            witness.require_same(part, scorer)
    if "format 2" in state:
        witnesses = checked_by_format_2(calibrated.scored_operators, scorer, state["format 2"])
        calibrated = replace(calibrated, witnesses=witnesses)
    return calibrated


def _stored(operator: Operator) -> dict[str, Any]:
    parts = [_stored(part) for part in operator.parts]
    return registry.reference_to(operator) | {"state": operator.state(), "parts": parts}


def _confirmed(witness: Witness | None, operator: Operator, scorer: Scorer) -> Any:
    confirmed = witness and witness.confirmed(operator, scorer)
    return confirmed and confirmed.state()


def _require_reopening(path: Path, models: list[Any], functional: Any) -> None:
    try:
        load(path, models, "cpu", functional)
    except CdeeponetError as error:
        raise PluginError(
            "The model was not saved, since it would not open again with the same bands. A plugin "
            "must keep all that it has fitted in its state, weights or facts, and list the "
            f"operators that it calls in `parts`. {error}"
        ) from error


def _next_model(models: Iterator[Any], path: PathLike) -> Any:
    if (model := next(models, None)) is None:
        raise FileError(
            f"{path} holds the calibration of a wrapped model, but not the model. Open it in "
            "Python with cdeeponet.load(path, model=your_function), or after CV+ with a list of "
            "each fold's function."
        )
    return model
