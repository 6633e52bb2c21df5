"""A mesh for each run: the default beside GINO and slice attention, and its cost on finer meshes.

`python benchmarks/meshes.py [TASK ...]` compares. Finished runs are kept in benchmarks/results/,
so the command resumes. `--scaling` times the same work on ten times the nodes.
"""

import json
import pickle
import time
import warnings
from functools import cache, partial
from itertools import product

import click
import contest
import mesh_peers
import numpy as np
from scipy.sparse import coo_array, diags_array
from scipy.sparse.linalg import spsolve
from scipy.spatial import ConvexHull
from tables import show
from timing import megabytes, python

import cdeeponet as cd
from cdeeponet_plugins.problems.triangulation import draw_holes, triangulate

RESULTS = contest.RESULTS / "meshes"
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
    train, cal, test = parts(task, seed)
    fit = partial(cd.fit, seed=seed, progress=False)

    def operators():
        if method == "ours":
            return [fit(train, seconds=SECONDS)]
        center = getattr(mesh_peers, method)(train[40:], seed, SECONDS)
        return [center, fit(train[:40], center)]

    return contest.measured(operators, cal, test)


def plates(count, spacing):
    """With a made-up field, since only the cost is measured."""
    rng = np.random.default_rng(0)
    nodes, cells = zip(
        *(triangulate(draw_holes(2, rng), spacing, rng) for _ in range(count)), strict=True
    )
    return list(nodes), list(cells), [np.sin(3 * own).sum(axis=1) for own in nodes]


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
        contest.compare(
            "meshes", measured, tasks or ("plate", "blade", UNTUNED), PEERS, SEEDS, [UNTUNED]
        )


if __name__ == "__main__":
    main()
