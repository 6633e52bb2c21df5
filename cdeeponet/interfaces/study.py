"""An experiment that `cdeeponet reproduce` can rerun."""

from __future__ import annotations

from abc import abstractmethod
from typing import TYPE_CHECKING, ClassVar

from cdeeponet.interfaces.settings import Component

if TYPE_CHECKING:
    from cdeeponet.report.page import Section


class Study(Component):
    kind: ClassVar[str] = "study"

    quick: bool = False
    """Small sizes and few steps: enough to see that it runs and covers, not to compare."""

    @abstractmethod
    def run(self) -> list[Section]:
        """Its tables and pictures."""
