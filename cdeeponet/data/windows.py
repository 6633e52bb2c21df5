"""One long record, cut into consecutive runs."""

import numpy as np

from cdeeponet.data.arrays import Array
from cdeeponet.data.labelled import Labelled
from cdeeponet.errors import DataError, warn


def in_windows(
    states: Labelled, driving: Labelled | None, steps: Array, past: int, window: int
) -> tuple[Labelled, Labelled | None]:
    """Each is given the last states of the one before. Those with a gap are left out, with a
    warning.

    Args:
        steps: For each state, how many steps in time it comes after the first.
    """
    count = (int(steps[-1]) + 1 - past) // window
    if count < 1:
        raise DataError(
            f"The record has {len(steps)} states, too few for window={window} and past={past}. "
            "Its first axis must be time."
        )
    starts = np.flatnonzero(steps[: max(0, len(steps) + 1 - past - window)] % window == 0)
    places = starts[:, None] + np.arange(past + window)
    whole = steps[places[:, -1]] - steps[starts] == past + window - 1
    for own in filter(None, (states, driving)):
        whole &= np.isfinite(own.values[0]).reshape(len(steps), -1).all(axis=1)[places].all(axis=1)
    if not whole.any():
        raise DataError(f"Every window of {window} states has a missing value or time.")
    if whole.sum() < count:
        warn(f"Left out {count - whole.sum()} of {count} windows, which have gaps.")

    def cut(record: Labelled) -> Labelled:
        return Labelled(record.values[0][places[whole]], record.labels)

    return cut(states), driving and cut(driving)
