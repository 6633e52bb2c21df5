"""Tables 3 to 7 of "Conformalized-DeepONet" (Moya et al.)."""

from typing import Any, ClassVar

import cdeeponet as cd
from cdeeponet.studies import Section, Study
from cdeeponet_plugins.heads.bayesian import Bayesian
from cdeeponet_plugins.models.multifidelity import MultiFidelity
from cdeeponet_plugins.studies import ablations
from cdeeponet_plugins.studies.trial import Trial, paper_deeponet

DEFAULT = "Our default"


class Table(Study):
    """One point for each training and calibration function; whole test functions."""

    problem: ClassVar[str]
    number: ClassVar[int]
    sizes: ClassVar[tuple[int, int]]
    """Training and calibration functions."""
    network: ClassVar[tuple[int, int]]
    """Depth and width."""
    published: ClassVar[dict[str, tuple[float, float]]]
    """Conformal and uncalibrated coverage in %."""

    def run(self) -> list[Section]:
        parts = self.parts()
        trials = {
            name: Trial.run(parts, self.quick, **options)
            for name, options in self.methods().items()
        }
        scores = {name: trial.assess()[1].interval_score for name, trial in trials.items()}
        notes = [f"{k}: {v}. " for t in trials.values() for k, v in t.fitted.origin.notes.items()]
        section = Section(
            title=f"Table {self.number}: {self.problem}",
            text="{} training, {} calibration and {} test functions. ".format(*map(len, parts))
            + f"± is the 99% sampling error. {''.join(notes)}The paper's best interval score is "
            f"{min(scores[name] for name in self.published) / scores[DEFAULT]:.3g} times our "
            "default's.",
            rows=[self._row(name, trial) for name, trial in trials.items()],
        )
        ablations.sample_bands(section, trials)
        return [section, *self.further(trials)]

    def parts(self) -> tuple[cd.OperatorData, ...]:
        problem = cd.problem(self.problem)
        train, cal, test = (500, 200, 100) if self.quick else (*self.sizes, 1000)
        return problem.sample(train, 0, 1), problem.sample(cal, 1, 1), problem.sample(test, 2)

    def methods(self) -> dict[str, dict[str, Any]]:
        heads = {"Prob": "prob", "Quantile": "quantile", "Bayesian": Bayesian(add_noise=False)}
        model = paper_deeponet(*self.network)
        return {name: {"model": model, "head": heads[name]} for name in self.published} | {
            DEFAULT: {}
        }

    def further(self, trials: dict[str, Trial]) -> list[Section]:
        return []

    def _row(self, name: str, trial: Trial) -> dict[str, str]:
        conformal, raw = self.published.get(name, ("", ""))
        return {
            "Method": name,
            "Published, %": f"{conformal}",
            **trial.figures(),
            "Uncalibrated, %": f"{100 * trial.uncalibrated():.2f}",
            "Published uncalibrated, %": f"{raw}",
        }


class Pendulum(Table):
    """Table 3, and the studies of adaptivity, calibration size and level."""

    problem, number, sizes, network = "pendulum", 3, (5000, 500), (3, 100)
    published = {"Prob": (94.69, 3.80), "Quantile": (95.86, 55.31), "Bayesian": (96.41, 50.59)}

    def further(self, trials: dict[str, Trial]) -> list[Section]:
        sizes, rounds = ([100, 500], 20) if self.quick else ([500, 1000, 5000, 10000], 200)
        pool = cd.problem(self.problem).sample(max(sizes) + 2000, seed=3, points=1)
        return [
            ablations.histograms(trials["Quantile"], trials["Prob"]),
            ablations.reshuffles(trials["Prob"], pool, sizes, rounds),
            ablations.levels(trials["Prob"]),
        ]


class Diffusion(Table):
    """Table 4: the diffusion-reaction system at its final time."""

    problem, number, sizes, network = "diffusion", 4, (10000, 1000), (4, 100)
    published = {"Prob": (96.26, 8.99), "Quantile": (95.64, 83.09), "Bayesian": (94.18, 60.67)}


class Diffusion2D(Table):
    """Table 5: the diffusion-reaction system over space and time."""

    problem, number, sizes, network = "diffusion-2d", 5, (10000, 300), (4, 100)
    published = {"Prob": (95.12, 1.52), "Quantile": (95.92, 82.13), "Bayesian": (96.62, 69.73)}

    def parts(self) -> tuple[cd.OperatorData, ...]:
        """Here the paper calibrates on whole solutions."""
        problem = cd.problem(self.problem, times=6 if self.quick else 120)
        train, cal = (500, 50) if self.quick else self.sizes
        return problem.sample(train, 0, 1), problem.sample(cal, 1), problem.sample(cal, 2)

    def further(self, trials: dict[str, Trial]) -> list[Section]:
        return [ablations.calibration_sizes(trials["Prob"])]


class Burgers(Table):
    """Table 6: the viscous Burgers equation."""

    problem, number, sizes, network = "burgers", 6, (30000, 3000), (5, 128)
    published = {"Prob": (94.88, 7.84), "Quantile": (95.96, 72.91)}


class Jump(Table):
    """Table 7: two fidelities of a function with a jump."""

    problem, number, sizes, network = "jump", 7, (760, 380), (3, 100)
    published = {"Multi-fidelity Prob": (97.02, 82.07)}

    def methods(self) -> dict[str, dict[str, Any]]:
        network = paper_deeponet(*self.network)
        paper = MultiFidelity(low=network, difference=network, rescale=False)
        return {
            "Multi-fidelity Prob": {"model": paper, "head": "prob"},
            "Our multifidelity": {"model": "multifidelity"},
            "DeepONet, high fidelity alone": {"model": "deeponet"},
            DEFAULT: {},
        }

    def further(self, trials: dict[str, Trial]) -> list[Section]:
        names = ("Our multifidelity", "DeepONet, high fidelity alone")
        both, alone = (trials[name].assess()[1].width for name in names)
        text = f"From the high-fidelity runs alone, the band is {alone / both:.3g} times wider."
        return [Section(title="What the low-fidelity runs are worth", text=text)]
