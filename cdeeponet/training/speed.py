"""How long work takes on this machine, for sharing out a budget of seconds."""

import time
from collections.abc import Callable


def seconds_of(work: Callable[[], object]) -> float:
    """The time of the quickest of three calls. Keep the work to a few milliseconds."""
    times = []
    for _ in range(3):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return max(min(times), 1e-9)
