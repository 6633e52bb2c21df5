"""The picture of a forecast's quality against how far ahead it looks."""

from matplotlib.figure import FigureBase
from matplotlib.ticker import LogFormatter

from cdeeponet.conformal.lead_times import LeadTimes
from cdeeponet.report.pictures import BLUE, INK, RED, panels


def draw_lead_times(figure: FigureBase, lead: LeadTimes, alpha: float, label: str) -> None:
    sizes, shares = panels(figure, 2)
    sizes.plot(lead.times, lead.relative_width, ".-", color=BLUE, ms=3, lw=1, label="band's width")
    sizes.plot(lead.times, lead.relative_error, color=INK, lw=1, label="error")
    sizes.axhline(1, color=INK, lw=0.8, ls="--", label="without a model")
    if lead.useful_until not in (None, lead.times[-1]):
        sizes.axvline(lead.useful_until, color=RED, lw=1, label="useful up to here")
    sizes.set(title="beside having no model", xlabel=label, yscale="log")
    sizes.yaxis.set_major_formatter("{x:g}")
    sizes.yaxis.set_minor_formatter(LogFormatter(minor_thresholds=(0, 0)))
    sizes.legend()
    shares.plot(lead.times, lead.coverage, ".-", color=BLUE, ms=3, lw=1)
    shares.axhline(1 - alpha, color=INK, lw=0.8, ls="--")
    lowest = min(*lead.coverage, 1 - 2 * alpha)
    shares.set(title="share of values inside", xlabel=label, ylim=(lowest - 0.01, 1.005))
