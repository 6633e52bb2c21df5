"""The tables and the plot of `compare.py`."""

from collections import defaultdict
from statistics import geometric_mean, mean, mode

import tasks
from matplotlib.figure import Figure
from tables import show

PEERS = {"deepxde": "DeepXDE", "fno": "FNO", "kernel_ridge": "Kernel ridge"}
HURRIED = "ours in a tenth of the time"


def report(runs, picture):
    by_task = {task: defaultdict(list) for task in tasks.all_tasks()}
    for run in runs:
        by_task[run["task"], run["size"]][run["method"]].append(run)
    by_task = {task: methods for task, methods in by_task.items() if methods}
    rows, gains, hurried = [], {}, 0
    for (name, size), methods in by_task.items():
        score = {m: geometric_mean(r["score"] for r in found) for m, found in methods.items()}
        ours = [run["score"] for run in methods["ours"]]
        gains[name, size] = min(score[peer] for peer in PEERS) / score["ours"]
        hurried += score[HURRIED] <= score["deepxde"]
        rows.append(
            {
                "Task": name.replace("_", " ") + (" †" if name in tasks.UNTUNED else ""),
                "N": size,
                "Ours": f"{score['ours']:.2g}",
                "Seeds' spread": f"{max(ours) / min(ours):.2f}",
                **{label: f"{score[peer]:.2g}" for peer, label in PEERS.items()},
                "Best peer / ours": f"{gains[name, size]:.2f}",
                "Coverage": f"{mean(run['coverage'] for run in methods['ours']):.1%}",
                "Relative L2": f"{mean(run['error'] for run in methods['ours']):.2g}",
                "Chosen": mode(run["chosen"] for run in methods["ours"]),
            }
        )
    show(rows)
    show(
        [
            _costs(label, [r for r in runs if r["method"] == m])
            for m, label in ({"ours": "Ours", HURRIED: HURRIED.capitalize()} | PEERS).items()
        ]
    )
    untuned = [gain for (name, _), gain in gains.items() if name in tasks.UNTUNED]
    print(f"Best peer / ours, geometric mean: {geometric_mean(gains.values()):.2f}")
    if untuned:
        print(f"On the untuned operators (†): {geometric_mean(untuned):.2f}")
    print(f"DeepXDE's score reached with a tenth of its budget: {hurried} of {len(rows)} tasks")
    _plot(by_task).savefig(picture, dpi=70)


def _costs(label, runs):
    return {
        "Method": label,
        "Mean fit, s": f"{mean(run['seconds'] for run in runs):.1f}",
        "Longest, s": f"{max(run['seconds'] for run in runs):.1f}",
        "Peak memory, MB": f"{max(run['megabytes'] for run in runs):.0f}",
        "Relative L2, geometric mean": f"{geometric_mean(run['error'] for run in runs):.2g}",
        "Coverage below its 99% range": f"{sum(not r['covers'] for r in runs)} of {len(runs)}",
    }


def _plot(by_task):
    largest = {name: methods for (name, _), methods in by_task.items()}
    figure = Figure(figsize=(14, 2.8 * -(-len(largest) // 5)), layout="constrained")
    for number, (name, methods) in enumerate(largest.items(), start=1):
        axes = figure.add_subplot(-(-len(largest) // 5), 5, number, title=name, yscale="log")
        for label, runs in [
            ("Ours", methods["ours"] + methods[HURRIED]),
            *((PEERS[p], methods[p]) for p in PEERS),
        ]:
            axes.plot([r["seconds"] for r in runs], [r["score"] for r in runs], "o", label=label)
    figure.axes[0].legend()
    figure.supxlabel("seconds to fit")
    figure.supylabel("interval score")
    return figure
