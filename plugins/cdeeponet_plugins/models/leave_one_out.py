"""Which functions a closed form solves for, when its own errors can validate it."""

import numpy as np

import cdeeponet as cd


def rows_to_solve(
    data: cd.OperatorData, context: cd.Context, share: float
) -> tuple[cd.Array, cd.Array | None]:
    """In random order; and the rows to hold out, or None where leaving one out is test enough.

    That is no test of a function while others of its cluster stay in.
    """
    train_rows, held_rows = context.hold_out(data, share)
    rows = np.random.default_rng(context.seed).permutation(context.window(data, train_rows))
    if len(data.representatives) < len(data):
        return rows, held_rows
    # Those that other models hold out come first, to be compared on.
    return np.r_[held_rows, rows][: context.budget.room_for(data)], None
