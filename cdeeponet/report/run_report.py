"""The report of one evaluation."""

import warnings
from contextlib import suppress
from dataclasses import replace

import numpy as np

from cdeeponet.conformal.band import UNFAMILIAR, Band
from cdeeponet.conformal.calibrated import Calibrated
from cdeeponet.conformal.metrics import Metrics
from cdeeponet.conformal.tally import Tally
from cdeeponet.data.dataset import OperatorData
from cdeeponet.errors import CdeeponetWarning, GuaranteeError
from cdeeponet.operators.remembering import remembering
from cdeeponet.report import diagnostics, named_outputs
from cdeeponet.report.lead_times import draw_lead_times
from cdeeponet.report.page import Section, render_page
from cdeeponet.report.pictures import draw_function
from cdeeponet.report.plot_data import PlotData

_CHANNELS_SHOWN, _VALUES_SHOWN, _PANELS = 4, 2**19, 12
_MOST_SHOWN = 2**20
_LEVELS = (0.5, 0.3, 0.2, 0.1, 0.05, 0.02)


def run_report(
    calibrated: Calibrated,
    test: OperatorData,
    alpha: float,
    delta: float | None,
    source: str,
    setup: dict[str, str],
) -> tuple[str, Metrics, Tally]:
    """The figures are for all of `test`, and the pictures for as much as is quick to draw."""
    test = calibrated.aligned(test)
    calibrated = replace(calibrated, operator=remembering(calibrated.operator))
    whole, tally, metrics = calibrated.compare(test, alpha, delta)
    fewest = 10 if test.domain.meshes else min(50, max(10, _MOST_SHOWN // test.row_size))
    stride = -(-len(test) // max(fewest, _VALUES_SHOWN // test.row_size))
    sample, worst = (
        test.block(slice(None, None, stride)),
        int(np.where(tally["diverged"], 2, tally["shares"]).argmin()),
    )
    origin = calibrated.operator.origin
    with warnings.catch_warnings(action="ignore", category=CdeeponetWarning):  # said once above
        shown = np.union1d(np.arange(0, len(test), stride), [worst])
        shown = np.union1d(shown[~tally["diverged"][shown]], [worst])  # one would flatten the rest
        sections = _bands(calibrated, test.block(shown), shown, alpha, delta)
        if stride > 1:
            sections[-1].text += f" Pictures show one function in {stride}, and the worst."
        if not metrics.left_out:  # whose coverage follows every level by construction
            sections.append(_levels(calibrated, sample, alpha, delta))
    results = Section(title="Results", text=metrics.verdict, rows=[metrics.rows()])
    outputs = Section(
        title="How good the surrogate is",
        text="Its error beside that of predicting the mean, and its band beside the output.",
        rows=metrics.output_rows(),
    )
    if named_outputs.has_single_numbers(whole) and whole.channels > 1:
        height = 0.8 + 0.22 * min(whole.channels, named_outputs.MOST_OUTPUTS)
        with outputs.picture(
            "Each output in its own units. Shorter bars are better.", (9, height)
        ) as figure:
            named_outputs.draw_comparison(figure, metrics)
    if metrics.lead_times:
        sections.insert(0, ahead := Section(title="How far ahead", text=metrics.lead_times.verdict))
        with ahead.picture("Width, error and coverage against the lead time.") as figure:
            label = whole.names.label(whole.names.axis(0, whole.domain.dimension))
            draw_lead_times(figure, metrics.lead_times, whole.alpha, label)
    made = Section(
        title="How it was made", rows=[{"Model": origin.description} | origin.notes | setup]
    )
    if origin.curves:
        height = 3 * (1 + (len({label for label, _ in origin.curves}) > 2))
        with made.picture("The loss during each stage of training.", (9, height)) as figure:
            diagnostics.draw_training(figure, origin.curves)
    sections = [results, outputs, *sections, _novelty(whole), made]
    return render_page(f"Bands for {source}", metrics.promise, sections), metrics, tally


def _bands(
    calibrated: Calibrated,
    test: OperatorData,
    numbers: np.ndarray,
    alpha: float,
    delta: float | None,
) -> list[Section]:
    band, target = calibrated.assess(test, alpha, delta)[0], calibrated.scorer.target(test)
    if named_outputs.has_single_numbers(band):
        return [_single_numbers(band, target)]
    numbers = numbers if band.ids is None else band.ids
    bands, domain = Section(title="Bands"), Section(title="Over the domain")
    domain.text = "Where the band is wide, and where it misses."
    if calibrated.rule.leaves_out:
        domain.text = "Where the band is wide. Without a test set, its coverage shows little."
    if target.channels > _CHANNELS_SHOWN:
        bands.text = f"The first {_CHANNELS_SHOWN} of {target.channels} channels."
    for channel in np.flatnonzero(target.observed.any(axis=(0, 1)))[:_CHANNELS_SHOWN].tolist():
        plot = PlotData.of(band, target, channel)
        for caption, rows in plot.examples(numbers).items():
            size = (9, 3 if band.domain.dimension == 1 else 6.4)
            with bands.picture(f"{plot.label}. {caption}.", size) as figure:
                draw_function(figure, plot, rows)
        with domain.picture(f"Width and coverage of {plot.label}.") as figure:
            diagnostics.draw_domain(figure, plot)
    return [bands, domain]


def _single_numbers(band: Band, target: OperatorData) -> Section:
    section = Section(title="Prediction against truth")
    section.text = "Each line is one run's band. One that misses the diagonal, the truth, is red."
    channels = np.flatnonzero(target.observed.any(axis=(0, 1))).tolist()
    if len(channels) > named_outputs.MOST_OUTPUTS:
        section.text += f" These are the first {named_outputs.MOST_OUTPUTS} outputs."
    plots = [PlotData.of(band, target, own) for own in channels[: named_outputs.MOST_OUTPUTS]]
    for start in range(0, len(plots), _PANELS):
        some = plots[start : start + _PANELS]
        caption = some[0].label if len(some) == 1 else f"{some[0].label} to {some[-1].label}"
        with section.picture(
            f"{caption}.", (9, 0.8 + 2.3 * -(-len(some) // named_outputs.ACROSS))
        ) as figure:
            named_outputs.draw_outputs(figure, some)
    return section


def _levels(
    calibrated: Calibrated, test: OperatorData, alpha: float, delta: float | None
) -> Section:
    section, found = Section(title="Coverage at other levels"), []
    for level in sorted({alpha, *_LEVELS}):
        with suppress(GuaranteeError):  # an online band has one level
            found.append(calibrated.evaluate(test, level, delta))
    with section.picture("The coverage of the promise, against the level asked for.") as figure:
        diagnostics.draw_levels(figure.subplots(), found)
    return section


def _novelty(band: Band) -> Section:
    lowest = np.argsort(band.p_values, kind="stable")[:5]
    ids = np.arange(len(band.p_values)) if band.ids is None else band.ids
    listed = ", ".join(f"{ids[row]} (p = {band.p_values[row]:.2g})" for row in lowest)
    verdict = UNFAMILIAR if band.unfamiliar else "Nothing flags these inputs as a whole."
    section = Section(
        title="Unfamiliar inputs", text=f"{verdict} The most unusual functions: {listed}."
    )
    with section.picture(
        "How usual each input is among the calibration inputs. The most usual may tie at 1.",
        (9, 2.4),
    ) as figure:
        diagnostics.draw_novelty(figure.subplots(), band.p_values, band.unfamiliar)
    return section
