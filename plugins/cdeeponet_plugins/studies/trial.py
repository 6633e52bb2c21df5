"""One fitted operator, judged in many ways from one set of predictions."""

import time
from dataclasses import dataclass
from typing import Any

import numpy as np

import cdeeponet as cd
from cdeeponet_plugins.models.deeponet import DeepONet

ALPHA = 0.05
_Z_99 = 2.576


def paper_deeponet(depth: int, width: int) -> DeepONet:
    """The paper's network and recipe. It gives no batch size or number of steps."""
    recipe = cd.Training(steps=20_000, optimizer="adam", rate=1e-3, schedule="plateau")
    return DeepONet(
        depth=depth,
        width=width,
        basis=width,
        activation="relu",
        components=0,
        frequencies=0,
        skip=False,
        training=recipe,
    )


def replayed(operator: cd.Operator, *parts: cd.OperatorData) -> tuple[Any, ...]:
    """An operator that looks its answers up, and the parts with numbers as their inputs."""
    tables = [operator.predict(part.query) for part in parts]
    starts = np.cumsum([0, *map(len, parts)])
    numbers = np.random.default_rng(0).permutation(starts[-1])  # so that the parts look alike
    positions = np.argsort(numbers)

    def look_up(inputs: cd.Array, _: Any) -> cd.Prediction:
        which = np.searchsorted(starts, positions[inputs[0]], side="right") - 1
        return tables[which].take(positions[inputs] - starts[which])

    numbered = [
        cd.OperatorData(own, part.coords, part.outputs)
        for own, part in zip(np.split(numbers, starts[1:-1]), parts, strict=True)
    ]
    return cd.wrap(look_up), *numbered


@dataclass
class Trial:
    """`fitted` is the real operator; `operator`, `cal` and `test` replay it."""

    fitted: cd.Operator
    seconds: float
    operator: cd.Operator
    cal: cd.OperatorData
    test: cd.OperatorData

    @classmethod
    def run(cls, parts: tuple[cd.OperatorData, ...], quick: bool, **options: Any) -> "Trial":
        start = time.monotonic()
        fitted = cd.fit(parts[0], steps=60 if quick else None, **options)
        return cls(fitted, time.monotonic() - start, *replayed(fitted, *parts[1:]))

    def calibrated(self, cal: cd.OperatorData | None = None, **options: Any) -> cd.Calibrated:
        return cd.calibrate(self.operator, cal or self.cal, self.fitted.natural_score, **options)

    def assess(self, alpha: float = ALPHA) -> tuple[cd.Band, cd.Metrics]:
        return self.calibrated().assess(self.test, alpha)

    def uncalibrated(self) -> float:
        """The coverage of the head's own band: its quantiles, or μ ± 1.96 σ."""
        prediction = self.operator.predict(self.test.query)
        below, above = prediction.spreads
        errors = self.test.values - prediction.center
        factor = 1.0 if self.fitted.natural_score == "cqr" else 1.96
        return float(np.mean((-factor * below <= errors) & (errors <= factor * above)))

    def coverage(self, band: cd.Band) -> str:
        """With its 99% sampling error, from both the calibration and the test functions."""
        shares = shares_inside(band, self.test)
        single = self.cal.domain.size == 1
        variance = band.alpha * (1 - band.alpha) if single else shares.var()
        error = _Z_99 * np.sqrt(variance / len(self.cal) + shares.var() / len(shares))
        return f"{100 * shares.mean():.2f} ± {100 * error:.2f}"

    def figures(self) -> dict[str, str]:
        band, metrics = self.assess()
        return {
            "Coverage, %": self.coverage(band),
            "Width": f"{metrics.width:.3g}",
            "Interval score": f"{metrics.interval_score:.3g}",
            "Fit, s": f"{self.seconds:.0f}",
        }


def shares_inside(band: cd.Band, data: cd.OperatorData) -> cd.Array:
    return band.contains(data.outputs).reshape(len(data), -1).mean(axis=1)
