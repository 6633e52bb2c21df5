"""The default fit beside DeepXDE on the pendulum: `python benchmarks/pendulum.py`.

Each run has a process of its own, so that its peak memory is its own.
"""

import multiprocessing
import resource
import statistics
import time

import peers

import cdeeponet as cd

METHODS = ("Default", "`deeponet`", "Default, one point for each of 5000 functions", "DeepXDE")


def measure(method: str, seed: int) -> tuple[float, ...]:
    pendulum = cd.problem("pendulum")
    train, cal, test = pendulum.sample(2500, seed=seed).split(1000, 500, 1000, seed=seed)
    if "one point" in method:
        train = pendulum.sample(5000, seed=100 + seed, points=1)
    start = time.monotonic()
    operator = (
        peers.deepxde(train, seed, 40)
        if method == "DeepXDE"
        else cd.fit(train, "deeponet" if "deeponet`" in method else "auto", seed=seed)
    )
    seconds = time.monotonic() - start
    metrics = cd.calibrate(operator, cal).evaluate(test, alpha=0.05)
    megabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    return metrics.interval_score, metrics.coverage, seconds, megabytes


if __name__ == "__main__":
    print("| Method | Interval score, each seed | Coverage | Fit, s | Peak memory, MB |")
    print("|---|---|---|---|---|")
    means = {}
    with multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as pool:
        for method in METHODS:
            runs = [pool.apply(measure, (method, seed)) for seed in range(3)]
            scores, coverages, seconds, megabytes = zip(*runs, strict=True)
            means[method] = statistics.geometric_mean(scores)
            print(
                f"| {method} | {', '.join(f'{score:.2g}' for score in scores)} "
                f"| {statistics.mean(coverages):.1%} | {statistics.mean(seconds):.0f} "
                f"| {max(megabytes):.0f} |"
            )
    print(f"\nDeepXDE's score is {means['DeepXDE'] / means['Default']:.0f} times ours.")
