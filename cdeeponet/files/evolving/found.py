"""What a file of trajectories holds, before it is cut into inputs and outputs."""

from dataclasses import dataclass, field
from typing import Any

from cdeeponet.data.labelled import Axis, Labelled


@dataclass(frozen=True)
class Found:
    source: str
    states: Labelled
    """`(runs, times, ...)`, with NaN after the end of a run. A record is one run."""
    driving: Labelled | None
    times: Axis | None
    """Unless the states are labelled with them."""
    coords: Any
    parameters: dict[str, Any]
    labels: dict[str, Any]
    """Groups, clusters and weights."""
    keys: dict[str, tuple[str, ...]]
    """By the name of the option that gives them."""
    unused: list[str] = field(default_factory=list)
