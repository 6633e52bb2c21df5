"""How many values a pass over the functions takes at a time, so that memory stays bounded."""

CACHE = 2**15
"""For a chain of cheap operations, whose intermediate arrays should stay in the cache."""
SMALL = 2**17
"""For one cheap pass over values in memory."""
MEDIUM = 2**18
"""For a call to an operator, which has a fixed cost."""
LARGE = 2**21
"""For reads from a disk, and wherever only memory limits the size."""
LARGEST = 2**25
"""For a user's function, which should rarely see its inputs in pieces."""


def row_blocks(rows: int, row_size: int, block_size: int = MEDIUM) -> list[slice]:
    """Consecutive slices of the rows, each with about `block_size` values and at least one row."""
    step = max(1, block_size // row_size)
    return [slice(start, start + step) for start in range(0, rows, step)]
