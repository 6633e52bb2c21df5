"""The one figure by which bands are judged, and models are chosen."""

from typing import Any


def interval_score(width: Any, outside: Any, alpha: float) -> Any:
    """width + (2 / α) · outside, for numbers, arrays or tensors. Lower is better.

    `outside` is how far the truth lies beyond the nearer end, and 0 where it is inside.
    """
    return width + 2 / alpha * outside
