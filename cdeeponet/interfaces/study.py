"""An experiment that `cdeeponet reproduce` can rerun."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import ClassVar, Protocol

from cdeeponet.interfaces.settings import Component


class Findings(Protocol):
    """A part of a report, such as a `toolkit.Section`."""

    title: str
    text: str
    rows: list[dict[str, str]]
    pictures: dict[str, str]


class Study(Component):
    """An experiment that `cdeeponet reproduce` can rerun."""

    kind: ClassVar[str] = "study"

    quick: bool = False
    """Small sizes and few steps: enough to see that it runs and covers, not to compare."""

    @abstractmethod
    def run(self) -> Sequence[Findings]:
        """Its tables and pictures."""
