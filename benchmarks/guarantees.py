"""Each guarantee on trained models: `python benchmarks/guarantees.py [SECTION ...]`."""

import sys
import warnings

import numpy as np
from tables import show
from tasks import DATA

import cdeeponet as cd
from cdeeponet.conformal.rank import required_mass
from cdeeponet.studies import rank
from cdeeponet_plugins.studies.trial import replayed

ALPHA = 0.05


def model(train):
    return cd.fit(train, "deeponet", steps=1500)


def relabelled(data, **labels):
    return cd.OperatorData(data.inputs, data.coords, data.outputs, **labels)


def reshuffles():
    """One pendulum model; 200 reshuffles into 500 calibration and 1000 test functions."""
    train, pool, large = cd.problem("pendulum").sample(12500).split(1000, 1500, 10000)
    regime = pool.inputs.mean(axis=1) > 0
    operator, pool, large = replayed(model(train), pool, large)
    rows, widths = [], []
    for name, data, options, delta in [
        ("pointwise", pool, {}, None),
        ("pointwise, δ = 0.05", pool, {}, 0.05),
        ("pointwise, two groups", relabelled(pool, groups=regime), {}, None),
        ("per-location", pool, {"guarantee": "per-location"}, None),
        ("per-location, δ = 0.05", pool, {"guarantee": "per-location"}, 0.05),
        ("fraction 0.9", pool, {"guarantee": cd.FractionOfPoints(0.9)}, None),
        ("fraction 0.9, δ = 0.05", pool, {"guarantee": cd.FractionOfPoints(0.9)}, 0.05),
        ("simultaneous", pool, {"guarantee": "simultaneous"}, None),
        ("simultaneous, δ = 0.05", pool, {"guarantee": "simultaneous"}, 0.05),
        ("functional `max`", pool, {"functional": "max"}, None),
    ]:
        found = [
            cd.calibrate(operator, cal, **options).evaluate(test, ALPHA, delta)
            for cal, test in (data.split(500, 1000, seed=seed) for seed in range(200))
        ]
        coverages = np.array([metrics.promised_coverage for metrics in found])
        low, high = np.array([metrics.expected_range for metrics in found]).T
        averaged = name.startswith("pointwise")
        mass = float(required_mass(500, ALPHA, delta, averaged))
        exact = f"{100 * mass / 501:.2f}"
        if averaged:
            exact += f" to {100 * (mass + 1) / 501:.2f}"
        widths.append(np.mean([metrics.width for metrics in found]))
        error = 258 * coverages.std() / 200**0.5
        rows.append(
            {
                "Guarantee": name,
                "Mean coverage, %": f"{100 * coverages.mean():.2f} ± {error:.2f}",
                "Exact mean": "at least 95" if "groups" in name else exact,
                "In the 99% range, of 200": np.sum((low <= coverages) & (coverages <= high)),
                "Width": f"{widths[-1] / widths[0]:.2f}",
            }
        )
    show(rows)
    rows = []
    for n in (1000, 2000, 4000, 10000):
        whole, union = (
            cd.calibrate(operator, large[:n], guarantee=guarantee).evaluate(pool, alpha)
            for guarantee, alpha in [("simultaneous", ALPHA), ("per-location", ALPHA / 100)]
        )
        rows.append(
            {
                "Calibration functions": n,
                "Bonferroni width / simultaneous width": f"{union.width / whole.width:.2f}",
                "Wholly inside, Bonferroni": f"{union.function_coverage:.1%}",
                "Wholly inside, simultaneous": f"{whole.function_coverage:.1%}",
            }
        )
    show(rows)


def few():
    """200 reshuffles into a few calibration functions, with the level rounded up and not."""
    pools = {
        "pendulum": (cd.problem("pendulum").sample(1600).split(1000, 600), model),
        "burgers": (cd.problem("burgers").sample(1600).split(1000, 600), model),
    }
    if DATA.is_dir():
        heat = cd.read(*(DATA / f"unsteady-heat/{name}.npy" for name in ("params", "snapshots")))
        pools["unsteady heat"] = heat.split(30, 70), lambda train: cd.fit(train, "kernel")
    rows = []
    for name, ((train, pool), fit) in pools.items():
        operator, pool = replayed(fit(train), pool)
        for n in (20, 30, 50):
            rounded_up = 1 - rank(n, ALPHA) / (n + 1)
            found = []
            for cal, test in (pool.split(n, len(pool) - n, seed=seed) for seed in range(200)):
                calibrated = cd.calibrate(operator, cal)
                own, rounded = (calibrated.evaluate(test, a) for a in (ALPHA, rounded_up))
                found.append([own.coverage, own.width, rounded.coverage, rounded.width])
            coverage, width, rounded_coverage, rounded_width = np.mean(found, axis=0)
            error = 258 * np.std(found, axis=0)[0] / 200**0.5
            rows.append(
                {
                    "Data": name,
                    "n": n,
                    "Coverage, %": f"{100 * coverage:.2f} ± {error:.2f}",
                    "Width": f"{width:.3g}",
                    "Rounded up: coverage, %": f"{100 * rounded_coverage:.2f}",
                    "Its width": f"{rounded_width:.3g}",
                    "Ratio": f"{rounded_width / width:.2f}",
                }
            )
    show(rows)


def between():
    """Trained and calibrated on every fourth of 97 points, and asked at the others."""
    rows = []
    for name, chosen in [("pendulum", "kernel"), ("diffusion", "deeponet"), ("burgers", "local")]:
        fine = cd.problem(name, sensors=97).sample(1800)
        nodes = np.arange(97) % 4 == 0
        on, off = (
            cd.OperatorData(fine.inputs[:, nodes], fine.coords[at], fine.outputs[:, at])
            for at in (nodes, ~nodes)
        )
        calibrated = cd.calibrate(cd.fit(on[:1000], chosen, steps=1500), on[1000:1300])
        band, metrics = calibrated.assess(off[1300:], ALPHA)
        errors = np.abs(band.center - off[1300:].outputs)
        rows.append(
            {
                "Problem, model": f"{name}, `{chosen}`",
                "Coverage between": f"{metrics.coverage:.1%}",
                "Width between": f"{metrics.width:.2g}",
                "Constant width that covers 95% there": f"{2 * np.quantile(errors, 0.95):.2g}",
                "Width on the grid": f"{calibrated.evaluate(on[1300:], ALPHA).width:.2g}",
            }
        )
    show(rows)


def shift():
    """The forcing's mean is tilted by 1.5 deviations, by rejection from a large pool."""
    train, cal, pool = cd.problem("pendulum").sample(106_000).split(1000, 5000, 100_000)
    operator, rng = cd.fit(train, "deeponet", "point", steps=1500), np.random.default_rng(0)

    def ratio(data):
        return np.exp(1.5 * np.minimum(data.inputs.mean(axis=1) / 0.65, 2.5) - 3.75)

    unlabelled, test = pool[rng.random(len(pool)) < ratio(pool)].split(0.5, 0.5)
    weighted = [relabelled(part, weights=ratio(part)) for part in (cal, test)]
    found = {
        "plain": cd.calibrate(operator, cal).evaluate(test, ALPHA),
        "known weights": cd.calibrate(operator, weighted[0]).evaluate(weighted[1], ALPHA),
        "estimated weights": cd.calibrate(operator, cal, shift_to=unlabelled.inputs).evaluate(
            test, ALPHA
        ),
    }
    show([{"Band": name, **_summary(metrics)} for name, metrics in found.items()])


def _summary(metrics):
    return {
        "Coverage": f"{metrics.coverage:.1%}",
        "Chance allows": "{:.1%} to {:.1%}".format(*metrics.expected_range),
        "Flagged": "yes" if metrics.unfamiliar else "no",
    }


def drift():
    """A forcing that grows to three times its size, and a measured rig in time order."""
    train, cal, later = cd.problem("pendulum").sample(1600).split(1000, 500, 100)
    parts = [
        cd.problem("pendulum", amplitude=1 + step / 20).sample(50, step) for step in range(1, 41)
    ]
    inputs, outputs = (np.vstack([getattr(p, n) for p in parts]) for n in ("inputs", "outputs"))
    streams = {"pendulum": (train, cal, cd.OperatorData(inputs, later.coords, outputs))}
    if DATA.is_dir():
        rig = [np.loadtxt(DATA / f"hydraulic/{name}.txt") for name in ("VS1", "TS1")]
        early, later = cd.OperatorData(rig[0], None, rig[1]).split(800, 1405, shuffle=False)
        streams["hydraulic"] = (*early.split(550, 250), later)
    rows = []
    for name, (train, cal, later) in streams.items():
        plain = cd.calibrate(model(train), cal)
        row = {
            "Stream": f"{name}, {len(later)} functions",
            "Never updated": f"{plain.evaluate(later, ALPHA).coverage:.1%}",
        }
        for size in (1, 10, 100):
            online = plain
            for start in range(0, len(later), size):
                online = online.update(later[start : start + size], ALPHA)
            row[f"Batches of {size}"] = f"{1 - online.rule.miss_rate[0]:.1%}"
        rows.append(row)
    show(rows)


def unfamiliar():
    """The reaction-diffusion file, calibrated on either of its other two sets."""
    if not DATA.is_dir():
        return
    path = DATA / "reaction-diffusion/data.mat"
    train, vali, test = (cd.read(path, inputs=f"f_{name}") for name in ("train", "vali", "test"))
    train, cal, rest = train.split(100, 60, 40)
    operator, rows = model(train), []
    for source, calibration, judged in [
        ("60 of `train`", cal, {"40 more of `train`": rest, "`vali`": vali, "`test`": test}),
        ("`vali`", vali, {"`test`": test}),
    ]:
        calibrated = cd.calibrate(operator, calibration)
        for name, data in judged.items():
            rows.append(
                {"Calibrated on": source, "Run on": name, **_summary(calibrated.evaluate(data))}
            )
    show(rows)


if __name__ == "__main__":
    warnings.simplefilter("ignore", cd.CdeeponetWarning)
    for section in (reshuffles, few, between, shift, drift, unfamiliar):
        if section.__name__ in sys.argv[1:] or len(sys.argv) == 1:
            print(f"{section.__name__}: {section.__doc__}\n")
            section()
