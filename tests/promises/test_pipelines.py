"""Features in combination: each band keeps the sentence that it prints, or is refused."""

from dataclasses import replace

import pytest

import cdeeponet as cd
from cdeeponet.testing import Pipeline, check_pipeline, check_pipelines


@pytest.mark.parametrize("seed", range(4))
def test_random_pipelines_keep_their_promises_and_many_give_bands(seed):
    assert check_pipelines(40, seed)["kept"] >= 15


@pytest.mark.parametrize(
    ("choices", "outcome"),
    [
        ({"equal_inputs": "unsaid"}, "kept"),
        ({"equal_inputs": "unsaid", "weights": True, "guarantee": "simultaneous"}, "kept"),
        ({"equal_inputs": "unsaid", "operator": "predictions"}, "kept"),
        ({"clusters": True, "groups": True, "channels": 2, "saving": True}, "kept"),
        ({"asked": "fewer"}, "kept"),
        ({"asked": "one point"}, "kept"),
        ({"asked": "between", "mask": "fixed"}, "kept"),
        ({"asked": "between", "saving": True}, "kept"),
        ({"asked": "fewer", "guarantee": "per-location"}, "kept"),
        ({"asked": "fewer", "functional": "max"}, "kept"),
        ({"asked": "fewer", "functional": "min", "own_points": True}, "kept"),
        ({"asked": "fewer", "guarantee": "simultaneous", "own_points": True}, "kept"),
        ({"guarantee": "simultaneous", "mask": "random"}, "kept"),
        ({"guarantee": "simultaneous", "mask": "fixed", "says_mask": True}, "kept"),
        ({"updating": True, "saving": True, "channels": 2}, "kept"),
        ({"asked": "fewer", "guarantee": "fraction", "own_points": True}, "refused"),
        ({"asked": "fewer", "functional": "mean", "own_points": True}, "refused"),
        ({"asked": "one point", "own_points": True}, "refused"),
        ({"asked": "outside"}, "refused"),
        ({"asked": "outside", "own_points": True}, "refused"),
    ],
    ids=str,
)
def test_only_what_has_no_theorem_is_refused(choices, outcome):
    pipeline = Pipeline(alpha=0.3, **choices)
    assert {check_pipeline(replace(pipeline, seed=seed)) for seed in range(3)} == {outcome}


@pytest.mark.parametrize("seed", [428, 448, 732, 1408, 2098, 2378])
def test_single_points_under_masks_that_vary(seed):
    """Rare combinations, in which one point is observed in only some functions."""
    pipeline = Pipeline.draw(seed)
    assert (pipeline.asked, check_pipeline(pipeline)) == ("one point", "refused")


def test_the_check_fails_for_a_band_that_is_narrower_than_it_says(monkeypatch):
    predict = cd.Calibrated.predict

    def narrower(self, inputs, coords, alpha, **more):
        promise = predict(self, inputs, coords, alpha, **more).promise
        return replace(predict(self, inputs, coords, alpha + 0.1, **more), promise=promise)

    monkeypatch.setattr(cd.Calibrated, "predict", narrower)
    with pytest.raises(AssertionError, match="miss in"):
        check_pipeline(Pipeline(guarantee="simultaneous"))
