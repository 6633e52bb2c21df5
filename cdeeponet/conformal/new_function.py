"""Which new function a promise is about."""

from dataclasses import dataclass
from typing import Any

from cdeeponet.data.dataset import OperatorData


@dataclass(frozen=True)
class NewFunction:
    clusters: bool = False
    """Whether calibration counted each cluster once."""
    replicates: bool = False
    """Whether it counted equal inputs once."""
    ties: bool = False
    """Whether it counted them one by one as well, and took the larger threshold."""

    @classmethod
    def of(cls, data: OperatorData, ties: bool) -> "NewFunction":
        return cls(bool(data.draws.max() + 1 < len(data)), data.has_replicates, ties)

    def words(self, drawn: str) -> str:
        """The subject of the promise, given the words for how it is drawn."""
        words = "a new function"
        if self.clusters:
            words += " from a new cluster"
        if self.replicates and not self.ties:
            words += " with a new input"
        words += f" {drawn}"
        if self.ties:
            words += ", whether equal inputs are replicates or ties"
        return words

    def state(self) -> dict[str, Any]:
        return {"clusters": self.clusters, "replicates": self.replicates, "ties": self.ties}

    @classmethod
    def restore(cls, state: dict[str, Any]) -> "NewFunction":
        return cls(clusters=state["clusters"], replicates=state["replicates"], ties=state["ties"])
