"""The report of one run."""

import numpy as np

from cdeeponet.conformal.band import Band
from cdeeponet.conformal.metrics import Metrics
from cdeeponet.data.dataset import OperatorData
from cdeeponet.report.page import Section, render_page
from cdeeponet.report.pictures import draw_band

_CHANNELS_SHOWN = 4


def run_report(
    source: str, setup: dict[str, str], band: Band, metrics: Metrics, test: OperatorData
) -> str:
    sections = [
        Section(
            title="Results",
            text=f"Measured on functions that played no part in training or calibration. "
            f"{metrics.verdict}",
            rows=[metrics.rows()],
        ),
        _bands(band, test),
        Section(title="How it was made", rows=[setup]),
    ]
    return render_page(f"Bands for {source}", metrics.promise, sections)


def _bands(band: Band, test: OperatorData) -> Section:
    section = Section(title="Bands")
    inside = band.contains(test.outputs.reshape(band.center.shape)).reshape(test.observed.shape)
    shares = inside.mean(axis=(1, 2), where=test.observed)
    order = np.argsort(shares, kind="stable")
    chosen: dict[str, int | slice] = {
        "A typical test function": int(order[len(order) // 2]),
        "The worst test function": int(order[0]),
    }
    if not test.domain.shared and test.domain.size < 5:
        chosen = {"Up to 200 test functions, each at its own points": slice(200)}
    channels = test.observed.shape[2]
    if channels > _CHANNELS_SHOWN:
        section.text = f"The first {_CHANNELS_SHOWN} of {channels} channels."
    for label, rows in chosen.items():
        for channel in range(min(channels, _CHANNELS_SHOWN)):
            if observed := test.observed[rows, :, channel].sum():
                share = (inside & test.observed)[rows, :, channel].sum() / observed
                which = f", channel {channel}" if channels > 1 else ""
                with section.picture(f"{label}{which}: {share:.0%} of values inside.") as figure:
                    draw_band(figure, band, test, rows, channel)
    return section
