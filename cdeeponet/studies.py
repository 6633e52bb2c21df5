"""What a study for `cdeeponet reproduce` is written with. Importing it loads matplotlib."""

from cdeeponet.conformal.rank import rank
from cdeeponet.interfaces.study import Study
from cdeeponet.report.page import STYLE, Section
from cdeeponet.report.pictures import draw_band

__all__ = ["STYLE", "Section", "Study", "draw_band", "rank"]
