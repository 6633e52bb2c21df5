"""The studies of the slides on the OCO-2 retrieval (Lucas, Kang and Hobbs)."""

from typing import Any

import numpy as np

import cdeeponet as cd
from cdeeponet.studies import Section, Study
from cdeeponet_plugins.heads.quantile import Quantile
from cdeeponet_plugins.problems import oco2
from cdeeponet_plugins.studies import ablations
from cdeeponet_plugins.studies.trial import ALPHA, Trial

# Name: our model, and the slides' XCO2 RMSE, profile RMSE and relative time.
_MODELS = {
    "ExDeepONet": ("exdeeponet", "2.28 / 7.67 / 24.5"),
    "DeepONet": ("deeponet", "2.56 / 7.81 / 14.7"),
    "Network to the profile": ("mlp", "3.08 / 9.50 / 8.6"),
    "Network to XCO2": ("mlp", "2.30 / - / 1.0"),
}
# Name: our head, and the slides' coverage, for which they give no α.
_METHODS: dict[str, tuple[Any, str]] = {
    "Constant width": ("point", "92.6"),
    "Locally adaptive": ("scale", "87.2"),
    "CQR": (Quantile(smoothing=0.01), "91.1"),
}


class OCO2(Study):
    """The slides' four models and three conformal methods, on the OCO-2-like simulator."""

    def run(self) -> list[Section]:
        sizes = (300, 100, 100, 100) if self.quick else (12000, 2000, 1000, 2000)
        train, *held = oco2.OCO2().sample(sum(sizes)).split(*sizes)
        profile = (train, *held[1:])
        trials = {
            name: Trial.run(
                tuple(map(_column, profile)) if name.endswith("XCO2") else profile,
                self.quick,
                model=model,
                head="point",
            )
            for name, (model, _) in _MODELS.items()
        }
        return [self._accuracy(trials), *self._bands(trials["ExDeepONet"].fitted, tuple(held))]

    def _accuracy(self, trials: dict[str, Trial]) -> Section:
        section, best = Section(title="OCO-2-like retrieval: accuracy"), np.inf
        for name, trial in trials.items():
            found, truth = trial.assess()[0].center, trial.test.outputs
            column = (found, truth) if truth.ndim == 1 else (oco2.xco2(found), oco2.xco2(truth))
            best = min(best, float(np.sqrt(np.mean((column[0] - column[1]) ** 2))))
            section.rows.append(
                {
                    "Model": name,
                    "XCO2 RMSE / MAE / MAPE": _errors(*column),
                    "Profile RMSE / MAE / MAPE": _errors(found, truth) if truth.ndim > 1 else "",
                    "Fit, s": f"{trial.seconds:.0f}",
                    "Slides: XCO2 RMSE / profile RMSE / relative time": _MODELS[name][1],
                }
            )
        floor = oco2.OCO2().floor(3 if self.quick else 50)
        section.text = (
            "Errors in ppm. The simulator's lines are synthetic, so its figures are not comparable "
            f"with the slides'. Optimal estimation reaches {floor['xco2']:.2f} in XCO2 and "
            f"{floor['profile']:.2f} on the profile, with {floor['degrees_of_freedom']:.2f} "
            f"degrees of freedom. The best XCO2 error is {best / floor['xco2']:.2f} times that."
        )
        return section

    def _bands(self, frozen: cd.Operator, held: tuple[cd.OperatorData, ...]) -> list[Section]:
        """All three methods sit on one frozen ExDeepONet, and learn from functions of their own."""
        domain = held[0].domain
        summed = cd.wrap(lambda u, _: oco2.xco2(frozen.predict(cd.Query(u, domain)).center[..., 0]))
        levels = Section(
            title="OCO-2-like retrieval: a band at each level",
            text="Each level is calibrated on its own. The slides state no α for their coverage.",
        )
        column = Section(title="OCO-2-like retrieval: an interval for XCO2")
        with levels.picture("Coverage and mean width at each level.") as figure:
            left, right = figure.subplots(1, 2, sharey=True)
            for name, (head, published) in _METHODS.items():
                trial = Trial.run(held, self.quick, model=frozen, head=head)
                band, metrics = trial.calibrated(guarantee="per-location").assess(trial.test, ALPHA)
                inside = 100 * band.contains(trial.test.outputs).mean(axis=0)
                left.plot(inside, domain.coords, label=name)
                right.plot(band.width.mean(axis=0), domain.coords)
                levels.rows.append(
                    {
                        "Method": name,
                        "Coverage, %": trial.coverage(band),
                        "Over the levels, %": f"{inside.min():.1f} to {inside.max():.1f}",
                        "Width": f"{metrics.width:.3g}",
                        "Interval score": f"{metrics.interval_score:.3g}",
                        "Slides, %": published,
                    }
                )
                scalar = Trial.run(tuple(map(_column, held)), self.quick, model=summed, head=head)
                column.rows.append({"Method": name, **scalar.figures()})
            left.set(xlabel="coverage, %", ylabel="pressure / surface pressure", ylim=(1, 0))
            right.set(xlabel="width, ppm")
            left.legend()
        return [levels, column]


class PhysicsInformed(Study):
    """What the pendulum's equation adds to 20 labelled functions."""

    def run(self) -> list[Section]:
        pendulum = cd.problem("pendulum")
        parts = pendulum.sample(1520).split(20, 500, 1000)
        trials = {
            name: Trial.run(parts, self.quick, model="deeponet", physics=physics)
            for name, physics in {"Data alone": None, "With the equation": pendulum}.items()
        }
        section = Section(
            title="A physics-informed term on the pendulum",
            text="A DeepONet on 20 labelled functions; the equation holds on 2000 unlabelled ones.",
            rows=[{"Training": name, **trial.figures()} for name, trial in trials.items()],
        )
        ablations.sample_bands(section, trials)
        return [section]


def _column(data: cd.OperatorData) -> cd.OperatorData:
    return cd.OperatorData(data.inputs, None, oco2.xco2(data.outputs))


def _errors(found: cd.Array, truth: cd.Array) -> str:
    errors = np.abs(found - truth)
    return (
        f"{np.sqrt(np.mean(errors**2)):.2f} / {errors.mean():.2f} / {np.mean(errors / truth):.2%}"
    )
