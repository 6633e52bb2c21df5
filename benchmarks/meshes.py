"""A mesh for each run: the default beside GINO and slice attention, and its cost on finer meshes.

`python benchmarks/meshes.py [TASK ...]` compares. Finished runs are kept in benchmarks/results/,
so the command resumes. `--scaling` times the same work on ten times the nodes.
"""

import json
import multiprocessing
import os
import pickle
import re
import time
import warnings
from functools import cache
from itertools import product
from pathlib import Path

import click
import mesh_peers
import numpy as np
import pandas as pd
from scipy.sparse import coo_array, diags_array
from scipy.sparse.linalg import spsolve
from scipy.spatial import ConvexHull
from tables import show
from timing import python

import cdeeponet as cd
from cdeeponet_plugins.problems.triangulation import draw_holes, triangulate

RESULTS = Path(__file__).parent / "results" / "meshes"
TRAIN, CALIBRATION, TEST, SECONDS, SEEDS = 400, 100, 100, 60, 3
PEERS = {"gino": "GINO", "slices": "Slice attention"}
UNTUNED = "boulder"


def boulder(count, seed):
    """Written after tuning. A closed, lumpy surface that the sun warms from a varying height, and
    along which heat spreads: -k Δu + u = max(0, n · sun), with linear elements."""
    rng, meshes, temperatures = np.random.default_rng(seed), [], []
    heights, conductivities = rng.uniform(0.2, 1.2, count), rng.uniform(0.05, 0.2, count)
    for height, conductivity in zip(heights, conductivities, strict=True):
        nodes, triangles = lumpy_sphere(rng)
        edges = np.roll(nodes[triangles], 1, axis=1) - np.roll(nodes[triangles], 2, axis=1)
        normals = np.cross(edges[:, 0], edges[:, 1]) / 2
        areas = np.linalg.norm(normals, axis=1)
        pairs = np.repeat(triangles, 3, axis=1).ravel(), np.tile(triangles, 3).ravel()
        stiffness = coo_array(((edges @ edges.mT / (4 * areas[:, None, None])).ravel(), pairs))
        sunlight = (normals @ [np.cos(height), 0, np.sin(height)]).clip(0)
        mass, heat = (
            np.bincount(triangles.ravel(), own.repeat(3) / 3) for own in (areas, sunlight)
        )
        temperatures.append(spsolve((conductivity * stiffness + diags_array(mass)).tocsc(), heat))
        meshes.append(cd.Mesh(nodes, triangles))
    return cd.OperatorData(
        {"height": heights, "conductivity": conductivities}, meshes, temperatures
    )


def lumpy_sphere(rng):
    steps = np.arange(count := rng.integers(500, 700)) + 0.5
    z, turns = 1 - 2 * steps / count, np.pi * (1 + 5**0.5) * steps
    points = np.c_[np.sqrt(1 - z**2) * np.cos(turns), np.sqrt(1 - z**2) * np.sin(turns), z]
    points = rng.permutation(points @ np.linalg.qr(rng.normal(size=(3, 3))).Q)
    triangles = ConvexHull(points).simplices
    triangles = np.where(
        np.linalg.det(points[triangles])[:, None] > 0, triangles, triangles[:, ::-1]
    )
    lumps = np.cos(points @ rng.normal(0, 2, (3, 6)) + rng.uniform(0, 7, 6)) @ rng.normal(
        0, 0.07, 6
    )
    return points * np.exp(lumps)[:, None] * rng.uniform(0.7, 1.3, 3), triangles


@cache
def parts(task, seed):
    count, seed = TRAIN + CALIBRATION + TEST, 100 + seed  # which tuning has not seen
    data = boulder(count, seed) if task == UNTUNED else cd.problem(task).sample(count, seed)
    return data.split(TRAIN, CALIBRATION, TEST)


def measured(task, method, seed):
    """A peer gets the better of a constant band and one with our spread, whose time is free."""
    (train, cal, test), start = parts(task, seed), time.perf_counter()
    if method == "ours":
        operators = [cd.fit(train, seconds=SECONDS, seed=seed, progress=False)]
    else:
        center = getattr(mesh_peers, method)(train[40:], seed, SECONDS)
        operators = [center, cd.fit(train[:40], center, progress=False)]
    seconds = time.perf_counter() - start
    found = [cd.calibrate(operator, cal).evaluate(test) for operator in operators]
    best = min(found, key=lambda metrics: metrics.interval_score)
    return {
        "score": best.interval_score,
        "error": best.relative_l2,
        "coverage": best.coverage,
        "covers": bool(best.promised_coverage >= best.expected_range[0]),
        "seconds": seconds,
    }


def recorded(case):
    warnings.simplefilter("ignore")
    if not (path := RESULTS / "{task}-{method}-{seed}.json".format(**case)).exists():
        path.write_text(json.dumps(measured(**case)))
    return case | json.loads(path.read_text())


def compare(tasks):
    """Each fit has one thread, and two run at a time."""
    RESULTS.mkdir(parents=True, exist_ok=True)
    os.environ["OMP_NUM_THREADS"] = "1"
    cases = [
        {"task": task, "method": method, "seed": seed}
        for task, seed, method in product(tasks, range(SEEDS), ["ours", *PEERS])
    ]
    with multiprocessing.get_context("spawn").Pool(2) as pool:
        found = pool.map(recorded, cases, chunksize=1)
    runs = pd.DataFrame(found)
    means = runs.groupby(["task", "method"])[["score", "error"]].agg(geometric_mean).unstack()
    ratios = means["score"][list(PEERS)].min(axis=1) / means["score"]["ours"]
    ours = runs[runs["method"] == "ours"]
    show(
        [
            {"Task": task + " †" * (task == UNTUNED)}
            | {
                title: f"{means['score', name][task]:.3g} ({means['error', name][task]:.2%})"
                for name, title in ({"ours": "Ours"} | PEERS).items()
            }
            | {
                "Best peer / ours": f"{ratios[task]:.1f}",
                "Coverage": f"{ours[ours['task'] == task]['coverage'].mean():.1%}",
            }
            for task in tasks
        ]
    )
    print(f"In geometric mean: {geometric_mean(ratios):.1f}")
    print(ours.groupby("task")[["error", "seconds"]].max())
    print(f"Coverage below its 99% range: {(~ours['covers']).sum()} of {len(ours)}")


def geometric_mean(values):
    return float(np.exp(np.log(values).mean()))


def plates(count, spacing):
    """With a made-up field, since only the cost is measured."""
    rng = np.random.default_rng(0)
    nodes, cells = zip(
        *(triangulate(draw_holes(2, rng), spacing, rng) for _ in range(count)), strict=True
    )
    return list(nodes), list(cells), [np.sin(3 * own).sum(axis=1) for own in nodes]


def megabytes(kind):
    """Of this process on Linux: now for VmRSS, and at most for VmHWM."""
    return int(re.search(rf"{kind}:\s*(\d+)", Path("/proc/self/status").read_text())[1]) / 1024


def cost_of(job):
    """In a process of its own: the seconds and the megabytes that the job adds."""
    nodes, cells, values = pickle.loads((RESULTS / "meshes.pickle").read_bytes())
    fit, model = cd.fit_and_calibrate, RESULTS / "model.zarr.zip"
    calibrated = cd.load(model) if job == "predict" else None
    before, start = megabytes("VmRSS"), time.perf_counter()
    if calibrated:
        calibrated.predict(None, cd.Mesh(nodes[0], cells[0]))
    else:
        fit(cd.OperatorData(None, nodes, values, cells=cells), steps=200).save(model)
    found = [time.perf_counter() - start, megabytes("VmHWM") - before, megabytes("VmHWM")]
    (RESULTS / "cost.json").write_text(json.dumps(found))


def scaling():
    RESULTS.mkdir(parents=True, exist_ok=True)
    rows = []
    for job, count, spacings in (("fit", 60, (0.034, 0.0102)), ("predict", 1, (0.0102, 0.00318))):
        for spacing in spacings:
            (RESULTS / "meshes.pickle").write_bytes(pickle.dumps(meshes := plates(count, spacing)))
            python(__file__, "--job", job)
            seconds, added, peak = json.loads((RESULTS / "cost.json").read_text())
            rows.append(
                {
                    "Work": f"{job} on {count}",
                    "Nodes": f"{np.mean(list(map(len, meshes[0]))):,.0f}",
                    "Time": f"{seconds:.2f} s",
                    "Memory added": f"{added:.0f} MB",
                    "Whole process": f"{peak:.0f} MB",
                }
            )
    show(rows)


@click.command()
@click.argument("tasks", nargs=-1)
@click.option("--scaling", "scales", is_flag=True, help="Only time finer meshes.")
@click.option("--both-cores", is_flag=True, help="Only fit ours, with all threads.")
@click.option("--job", hidden=True)
def main(tasks, scales, both_cores, job):
    warnings.simplefilter("ignore")
    if job:
        cost_of(job)
    elif scales:
        scaling()
    elif both_cores:
        for task, seed in product(tasks, range(SEEDS)):
            print(task, seed, measured(task, "ours", seed))
    else:
        compare(tasks or ("plate", "blade", UNTUNED))


if __name__ == "__main__":
    main()
