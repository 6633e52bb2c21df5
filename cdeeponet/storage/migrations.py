"""The contents of older model files, in the current form. Their bands stay as they were."""

from dataclasses import replace
from math import prod
from typing import Any

import numpy as np

from cdeeponet.conformal.scorer import Scorer
from cdeeponet.conformal.witness import TOLERANCE, Witness, another_model
from cdeeponet.data.arrays import Array
from cdeeponet.data.domain import Domain
from cdeeponet.data.labelled import Labels
from cdeeponet.data.query import Query
from cdeeponet.operators.operator import Operator
from cdeeponet.operators.wrapped import Wrapped

Tree = dict[str, Any]

_NO_NAMES: Tree = {
    **dict.fromkeys(["inputs", "coords", "channels", "units", "columns"], ()),
    **dict.fromkeys(["groups", "clusters", "weights", "mask"]),
    "outputs": "output",
    "reading": {},
}


def migrated(tree: Tree, version: int) -> Tree:
    """A file's tree in the form of the current version."""
    if version < 3:
        tree = _to_version_3(tree)
    if version < 4:
        tree = tree | {"operator": _operator_in_version_4(tree["operator"])}
    if version < 5:
        tree = _to_version_5(tree)
    if version < 6:
        tree = tree | {"operator": _operator_in_version_6(tree["operator"])}
    if version < 7:
        tree = _to_version_7(tree)
    if version < 8:
        tree = tree | {"operator": _operator_in_version_8(tree["operator"])}
    return tree


def _operator_in_version_8(old: Tree) -> Tree:
    """The gates of a spectral model had no limit. It is known by its weights, since a user's
    subclass has another name."""
    new: Tree = old | {"parts": tuple(map(_operator_in_version_8, old["parts"]))}
    is_network = (old["package"], old["name"]) == ("cdeeponet", "network")
    if is_network and {"images.forms", "layers.gains.0"} <= old["state"]["weights"].keys():
        model = old["state"]["model"]
        model = model | {"params": model["params"] | {"gate_limit": None}}
        new["state"] = old["state"] | {"model": model}
    return new


def _to_version_7(tree: Tree) -> Tree:
    """Version 6 had neither meshes nor trajectories."""
    schema = tree["scorer"]["schema"] | {"meshes": None, "evolution": None}
    schema["grid"] = schema["grid"] and schema["grid"] | {"mesh": None}
    scorer = tree["scorer"] | {"schema": schema, "limits": None}
    support, operator = tree["support"] | {"shapes": None}, _operator_in_version_7(tree["operator"])
    return tree | {"scorer": scorer, "support": support, "operator": operator}


def _operator_in_version_7(old: Tree) -> Tree:
    """Version 6 computed in double precision wherever it could, and nested a spread's layer."""
    new: Tree = old | {"parts": tuple(map(_operator_in_version_7, old["parts"]))}
    if old["package"] == "cdeeponet" and "behaviour" in old["state"]:
        new["state"] = old["state"] | {"behaviour": old["state"]["behaviour"] | {"rounding": None}}
    if (old["package"], old["name"]) == ("cdeeponet", "spread"):
        weights = old["state"]["weights"].items()
        new["state"]["weights"] = {key.replace("hidden.1.0", "hidden"): own for key, own in weights}
    return new


def _operator_in_version_6(old: Tree) -> Tree:
    new = old | {"parts": tuple(map(_operator_in_version_6, old["parts"]))}
    if (old["package"], old["name"]) == ("cdeeponet", "gp"):
        new["state"] = old["state"] | {"facts": _gp_in_version_6(old["state"]["facts"])}
    return new


def _gp_in_version_6(old: Tree) -> Tree:
    """Version 5 set logarithms beside the parameters, and had neither bends nor an amplitude.
    It cut off large distances.

    It took exp(f) for outputs, which is knee · sinh(f + log(2 / knee)) for a knee far below them.
    """
    facts = dict(old)
    logged, in_logs, floor, (low, high) = map(
        facts.pop, ("logged", "in_logs", "floor", "log_range")
    )
    count = len(old["feature_mean"]) - len(logged)
    singles, closeness = np.split(old["settings"], [4], axis=1)
    none, lowest = np.zeros_like(closeness), np.r_[np.full(count, -np.inf), old["least"]]
    shift = np.where(in_logs, 20 - low, 0)
    top = np.where(in_logs, high + shift, 0)
    return facts | {
        "columns": np.r_[np.arange(count), logged],
        "least": np.r_[np.zeros(count), old["least"]],
        "range": np.stack([lowest, np.full_like(lowest, np.inf)]),
        "farthest": np.array(200.0),
        "solved": np.ones(old["coefficients"].shape[:2], dtype=bool),
        "feature_size": np.ones(count + len(logged)),
        "centres": np.hstack([old["centres"], np.zeros_like(old["centres"])]),
        "settings": np.hstack([singles, none[:, :1], closeness, none, none - 1000, none]),
        "mean": old["mean"] + shift,
        "warp": np.stack([np.where(in_logs, 2 * np.exp(-shift), 0), top]),
        "limits": np.where(in_logs, [low + shift, top], [floor, np.full_like(floor, np.inf)]),
    }


def _to_version_5(tree: Tree) -> Tree:
    """Version 4 had a layout in place of the schema, and of all labels only a table's headers."""
    scorer = dict(tree["scorer"])
    layout = scorer.pop("layout")
    names = dict(layout["names"])
    of_inputs, of_outputs = names.pop("columns") or ((), ())
    shapes = dict(layout["shapes"])
    first = names["inputs"][0] if names["inputs"] and len(shapes) > 1 else "inputs"
    # Times in a file were taken as the numbers that it stores, and in a data set as days.
    in_days = any(unit == "days" for _, unit in names["units"])
    reading = names["reading"] | {
        "dates": in_days,
        "unpack": False,
        "runs_first": (),
        "long": False,
    }
    names |= {"ids": None, "unused": (), "finished_only": False, "reading": reading}
    scorer["schema"] = layout | {
        "names": names,
        "inputs": [(first, _headers(of_inputs))] if of_inputs and first in shapes else [],
        "outputs": _headers(of_outputs),
        "precise": False,
    }
    return tree | {"scorer": scorer, "origin": tree["origin"] | {"plausible": None}}


def _headers(columns: tuple[str, ...]) -> Tree:
    """A table with just these headers was put in their order, and any other went by position."""
    usable = all(columns) and len(set(columns)) == len(columns)
    return Labels(columns=columns if usable else (), binding=False).state()


def _operator_in_version_4(old: Tree) -> Tree:
    """Version 3 had four kinds of operator, and stored every closed form as a network."""
    kind, parts = old["kind"], old.get("parts") or ([old["base"]] if old.get("base") else [])
    if kind == "learned":
        kind, state = _learned_in_version_4(old)
    elif kind == "wrapped":
        state = {"quantiles": False, "batch_size": None, "channels_first": False}
        state |= {key: old[key] for key in ("quantiles", "batch_size") if key in old}
    else:
        state = old["keys"] if kind == "given" else {"weights": old["weights"]}
    parts = [_operator_in_version_4(part) for part in parts]
    return {"name": kind, "package": "cdeeponet", "state": state, "parts": tuple(parts)}


def _learned_in_version_4(old: Tree) -> tuple[str, Tree]:
    """The operator's new name, and its state."""
    model, facts, weights = old["model"], old["facts"], old["weights"]
    name = model["name"] if model["package"] == "cdeeponet" else None
    # A user's subclass of a built-in model has a name of its own, and is known by its facts.
    if {"centres", "root", "per_point"} <= facts.keys() and not weights:
        name = "kernel"
    elif {"gauged", "periodic"} <= facts.keys():
        name = "local"
    if name in ("kernel", "trend"):
        return name, {"normaliser": old["frame"], "facts": facts}
    if name == "local":
        recent = "gauged" in facts  # version 1 had neither an error output nor symmetries
        model = model | {"params": model["params"] | {"error_output": recent, "symmetries": recent}}
        weights = {key.replace("gauge.", "log_error."): own for key, own in weights.items()}
    return "spread" if name == "spread" else "network", {
        "model": {"params": model["params"]} if name == "spread" else model,
        "head": old["head"],
        "normaliser": old["frame"],
        # Every network was taken to treat each point alone, and was calibrated so.
        "behaviour": {"across_points": False, "only_at": None, "double": True},
        "facts": facts,
        "weights": weights,
    }


def _to_version_3(tree: Tree) -> Tree:
    """Version 1 lacks only keys that have defaults, and goes the same way as version 2."""
    layout, rule, familiarity = tree["scorer"]["layout"], tree["rule"], tree["familiarity"]
    operators = tree["operator"]["parts"] if rule["kind"] == "folds" else [tree["operator"]]
    layout = layout | {"equal_inputs": None, "names": _NO_NAMES | layout["names"]}
    no_hashes = np.empty(0, dtype=np.uint64)
    return {
        "operator": tree["operator"],
        "origin": {"curves": ()} | tree["origin"],
        "scorer": tree["scorer"] | {"layout": layout, "functional_mask": None},
        "rule": _rule(rule),
        "support": _support(layout),
        "novelty": {
            "sketch": familiarity["sketch"],
            "calibration": [
                (group, {"ties": None, "replicates": own}) for group, own in familiarity["scores"]
            ],
            "size_limit": None,
            "cluster_size": 1.0,
            # Nothing says what the shifted inputs were like, so only gross cases are flagged.
            "shifted": [] if rule["kind"] == "shifted" else None,
            "weight_cap": None,
        },
        "sample": {"inputs": no_hashes, "outputs": no_hashes, "size_if_repeated": None},
        "witnesses": [None] * len(operators),
        "format 2": {
            "answers": [_wrapped_answers(operator) for operator in operators],
            "threshold": _usual_threshold(rule),
        },
    }


def _rule(rule: Tree) -> Tree:
    """Scores were kept only where the mass reached a whole number, which rounds the level up."""
    kind, subject = (
        rule["kind"],
        {"clusters": rule.get("clustered", False), "replicates": False, "ties": False},
    )
    if kind == "online":
        old = rule["fields"]
        step, functions = old["rate"], int(old["steps"].max())
        # These were the extremes of the scores, which the threshold passes by one step at most.
        lowest = old["lowest"] - old["alpha"] * step
        highest = old["highest"] + (1 - old["alpha"]) * step
        one_by_one = {"batches": functions, "divisor": 1.0, "variation": 1.0, "checksum": None}
        return rule | {"fields": old | one_by_one | {"lowest": lowest, "highest": highest}}
    if kind == "folds":
        scores, size = rule["fields"]["rungs"], rule["fields"]["size"]
        for_a_unit = prod(scores.shape[:2]) // size
        fields = {"scores": scores, "size": size, "rounded_to": for_a_unit, "subject": subject}
        return rule | {"fields": fields}

    def sorted_scores(old: Tree) -> Tree:
        counts = old.get("counts", np.isfinite(old["rungs"]).sum(axis=1))
        averaged, masses = old.get("averaged", True), old.get("heights")
        return {
            "values": old["rungs"],
            "masses": masses,
            "counts": counts,
            "averaged": averaged,
            "new_mass": 1,
        }

    scores = [(g, {"readings": [sorted_scores(old)], "worst": []}) for g, old in rule["ladders"]]
    return rule | {"scores": scores, "subject": subject}


def _support(layout: Tree) -> Tree:
    """Only the number of points is known, and whether any value was masked."""
    most, masked = layout["points"] * prod(layout["channel_axis"]), layout["masked"]
    sampling = {
        "fewest": 1 if masked else most,
        "most": most,
        "counts": np.empty(0, dtype=int),
        "positions": None,
    }
    unknown = {
        "unit_size": 1.0,
        "unmasked": None,
        "region": None,
        "calibrated": None,
        "always": None,
    }
    return {"observed": [(None, sampling)], "hidden": masked} | unknown


def _wrapped_answers(operator: Tree | None) -> list[Any]:
    """What each wrapped model answered for one input, in the order of `Operator.components`."""
    if operator is None:
        return []
    if operator["kind"] == "wrapped":
        return [operator.get("witness")]
    parts = operator.get("parts", [operator.get("base")])
    return [answer for part in parts for answer in _wrapped_answers(part)]


def _usual_threshold(rule: Tree) -> Array:
    """`(cells,)`: about that of a 95% band."""
    if rule["kind"] == "online":
        return np.asarray(rule["fields"]["q"])
    if rule["kind"] == "folds":
        scores = np.concatenate(rule["fields"]["rungs"]).T
    else:
        scores = np.concatenate([old["rungs"] for _, old in rule["ladders"]], axis=1)
    counts = np.isfinite(scores).sum(axis=1, keepdims=True)
    return np.take_along_axis(np.sort(scores), (0.95 * counts).astype(int), axis=1)[:, 0]


def checked_by_format_2(
    operators: list[Operator], scorer: Scorer, stored: Tree
) -> tuple[Witness | None, ...]:
    """Refuses a wrapped model that is not the one calibrated, and returns current witnesses.

    Version 2 holds only a model's centre for one input, so a changed spread goes unseen.
    """
    witnesses = []
    for operator, answers in zip(operators, stored["answers"], strict=True):
        wrapped, witness = [part for part in operator.components if isinstance(part, Wrapped)], None
        for part, answer in zip(wrapped, answers, strict=True):
            if answer is None:
                continue
            inputs, coords, shape, center = answer
            inputs = dict(inputs) if isinstance(inputs, tuple) else inputs
            query = Query(inputs, Domain.of(coords, shape))
            prediction = scorer.predict(operator, query)
            lower, upper = scorer.ends(prediction, stored["threshold"][None])
            now = part.predict(query)
            then = replace(now, center=center)
            if scorer.functional is not None:
                now, then = scorer.of_target(now, query), scorer.of_target(then, query)
            finite = np.isfinite(upper - lower)
            moved, width = np.abs(now.center - then.center), upper - lower
            moved = (moved - 1e-6 * np.abs(then.center)).clip(0)  # it came from another batch
            moved, width = (np.sum(v, axis=(0, 1), where=finite) for v in (moved, width))
            if (moved > TOLERANCE * width).any():
                raise another_model(min(1.0, float(np.max(moved / (width + 1e-300)))))
            scores = scorer.score.score(prediction, np.where(finite, upper, prediction.center))
            witness = Witness.of(scorer, query, prediction, scores)
        witnesses.append(witness)
    return tuple(witnesses)
