"""The field's two standard benchmarks, beside the errors that others have published."""

import time
from typing import ClassVar

import cdeeponet as cd
from cdeeponet.studies import Section, Study


class Benchmark(Study):
    problem: ClassVar[str]
    seconds: ClassVar[float]
    published: ClassVar[dict[str, float]]
    """Relative L2 errors in %, with 1000 training and 200 test functions."""

    def run(self) -> list[Section]:
        sizes = (40, 40, 20) if self.quick else (1000, 200, 200)
        train, cal, test = cd.problem(self.problem).sample(sum(sizes), seed=1).split(*sizes)
        start = time.monotonic()
        operator = cd.fit(train, steps=20) if self.quick else cd.fit(train, seconds=self.seconds)
        seconds, metrics = time.monotonic() - start, cd.calibrate(operator, cal).evaluate(test)
        errors = self.published | {"Our default": 100 * metrics.relative_l2}
        text = (
            f"{len(train)} training and {len(test)} test functions. They follow the recipe of Li "
            "et al. (2021) but are not their files, so the comparison is close and not exact. Our "
            f"fit took {seconds:.0f} s, and its 95% band covers {metrics.coverage:.1%}."
        )
        rows = [{"Method": name, "Relative L2, %": f"{own:.3g}"} for name, own in errors.items()]
        return [Section(title=f"Published errors: {self.problem}", text=text, rows=rows)]


class Darcy85(Benchmark):
    """Darcy flow on 85 × 85 points."""

    problem, seconds = "darcy-85", 180
    published = {"FNO": 1.08, "LSM": 0.65, "Transolver": 0.57}


class Burgers256(Benchmark):
    """The Burgers equation on 256 points."""

    problem, seconds = "burgers-256", 60
    published = {"DeepONet, at 128 points": 2.15, "FNO": 0.18, "Galerkin transformer": 0.10}
