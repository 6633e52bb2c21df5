"""Breaks a promise in each known way, and shows that the suite fails: `make mutants`.

`python tests/mutants.py WORD` runs only those with that word in their names.
"""

import os
import shutil
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).parents[1]


class Mutant(NamedTuple):
    name: str
    file: str
    old: str
    new: str


RANK = "math.ceil((n + 1) * level)"
PICK = "return np.take_along_axis(self.values, places, axis=1)"
RANK_RULE = [
    Mutant("k + 1", "conformal/rank.py", RANK, f"min(n + 1, {RANK} + 1)"),
    Mutant("k - 1", "conformal/rank.py", RANK, f"max(1, {RANK} - 1)"),
    Mutant("a clamped rank", "conformal/rank.py", RANK, f"min(max(n, 1), {RANK})"),
    Mutant("no mass at infinity", "conformal/rank.py", RANK, "max(1, math.ceil(n * level))"),
    Mutant(
        "an interpolated quantile",
        "conformal/sorted_scores.py",
        PICK,
        f"at = {PICK[7:]}; places = (places - 1).clip(0); return (at + {PICK[7:]}) / 2",
    ),
    Mutant("< for ≤ in the band", "conformal/band.py", "<= self.upper)", "< self.upper)"),
    Mutant(
        "< for ≤ in the score",
        "conformal/scoring.py",
        "return lower, upper\n\n\ndef",
        "return lower, upper - 1e-9 * np.abs(upper).clip(max=1e300)\n\n\ndef",
    ),
    Mutant("⌊γN⌋", "conformal/guarantees.py", "math.ceil(gamma", "math.floor(gamma"),
    Mutant(
        "pooled points",
        "conformal/group_scores.py",
        "SortedScores.of(part, reading.units[own], own_weights)",
        "SortedScores.of(p := np.reshape(part, (-1, 1, part.shape[2])), np.arange(len(p)))",
    ),
    Mutant(
        "no test weight", "conformal/sorted_scores.py", "self.new_mass * weights", "0 * weights"
    ),
]
# The check of whole pipelines must catch these by itself.
PIPELINES = [
    Mutant(
        "equal inputs count only once",
        "conformal/group_scores.py",
        "return [designs, Reading(",
        "return [designs] or [Reading(",
    ),
    Mutant(
        "equal inputs count only as ties",
        "conformal/group_scores.py",
        "return [designs, Reading(",
        "return [Reading(",
    ),
    Mutant(
        "a record that is not of the bands issued",
        "conformal/calibrated.py",
        "issuer = self._as_issuer(rule)",
        "issuer = replace(self, rule=replace(rule, q=2 * rule.q))",
    ),
    Mutant(
        "a fraction or a mean on fewer points",
        "conformal/points/decision.py",
        "too_few = difference.fewer and self.claim is Claim.SAME_POINTS",
        "too_few = False",
    ),
    Mutant(
        "crowded points at the usual level",
        "conformal/group_scores.py",
        "if request.crowding == 1:",
        "if True:",
    ),
    Mutant(
        "own points anywhere",
        "conformal/points/decision.py",
        "if difference.elsewhere:",
        "if False:",
    ),
    Mutant(
        "a limit at points never observed", "conformal/band.py", "if self.mask_needed:", "if False:"
    ),
    Mutant(
        "no error of interpolating",
        "conformal/points/location.py",
        "margin = self._interpolation_error(middle, corners) + ",
        "margin = ",
    ),
    Mutant(
        "a band outside the domain",
        "conformal/points/reach.py",
        "if self.banded is None or self.banded.all():",
        "if True:",
    ),
]
OTHERS = {
    "promises/test_level.py": [
        Mutant(
            "the level rounded up",
            "conformal/rank.py",
            "if averaged and delta is None:",
            "if False:",
        ),
    ],
    "promises/test_units.py": [
        Mutant(
            "a part of one design counts its rows",
            "data/dataset.py",
            "return number_by_appearance(self._repeats.designs[self._rows])",
            "found = number_by_appearance(self._repeats.designs[self._rows]); "
            "return found if found.any() else self.draws",
        ),
        Mutant(
            "ties dealt out together count as dealt singly",
            "conformal/group_scores.py",
            "max(1, data.dealt_together)",
            "1",
        ),
        Mutant("a common input kept whole", "data/repeats.py", "_COMMON = 5", "_COMMON = 10**9"),
        Mutant(
            "clusters with delta pass before training",
            "cli/run.py",
            "averaged = count < functions or ",
            "averaged = ",
        ),
    ],
    "promises/test_points.py": [
        Mutant(
            "a maximum on fewer points",
            "conformal/points/decision.py",
            "from_values=difference.fewer and",
            "from_values=not reach.own and",
        ),
    ],
    "promises/test_online.py": [
        Mutant("a step for each function of a batch", "conformal/online.py", ") / divisor", ")"),
        Mutant(
            "a step for each batch alike",
            "conformal/online.py",
            "self.divisor * fading",
            "0 * fading",
        ),
        Mutant(
            "updates from training functions",
            "conformal/calibrated.py",
            "has_trained_on(data).sum()",
            "has_trained_on(data).sum() * 0",
        ),
    ],
    "promises/test_identity.py": [
        Mutant(
            "a model judged by its centre",
            "conformal/witness.py",
            "ends_of(scorer.score, prediction, threshold)",
            "(prediction.center - 1, prediction.center + 1)",
        ),
        Mutant(
            "a model that looks at its batch",
            "conformal/witness.py",
            "return moved and np",
            "return False and np",
        ),
        Mutant(
            "coordinates passed as a setting",
            "operators/calling.py",
            "if positional and (",
            "if positional or more and (",
        ),
        Mutant(
            "the user's own arrays passed",
            "operators/wrapped.py",
            "given = copy.deepcopy(",
            "given = tuple(",
        ),
        Mutant(
            "an unchecked score", "conformal/scored.py", "if rows.start in checked:", "if False:"
        ),
        Mutant(
            "a blend that has seen nothing",
            "operators/operator.py",
            "[part.origin for part in inner.values()]",
            "[]",
        ),
        Mutant(
            "validation runs taken for unseen",
            "cli/sources.py",
            "if not self.trains:",
            'if not self.trains and "validation" not in parts:',
        ),
    ],
    "promises/test_alarms.py": [
        Mutant(
            "no flag after a shift",
            "conformal/novelty.py",
            "        counted = np.arange(len(novelty))\n",
            "        if self.shifted:\n            return p_values, False\n"
            "        counted = np.arange(len(novelty))\n",
        ),
        Mutant(
            "points never observed raise the expected coverage",
            "conformal/split.py",
            "return Law(np.min(required / (n + 1)), highest, size)",
            "return Law(1 - request.alpha * finite.mean(), 1.0, size)",
        ),
        Mutant(
            "discrete inputs tested by their distinct values",
            "conformal/novelty.py",
            "any(rank_test(known, new,",
            "any(rank_test(np.unique(known), np.unique(new),",
        ),
        Mutant(
            "clusters of a batch counted singly",
            "conformal/novelty.py",
            "counted = one_of_each(request.clusters)",
            "pass",
        ),
        Mutant(
            "no flag after a small calibration",
            "conformal/novelty.py",
            "if self._far_beyond(novelty[counted], sizes[counted]):",
            "if False:",
        ),
        Mutant(
            "no word on the calibration set",
            "conformal/calibrated.py",
            "if self.sample.found_in(data):",
            "if False:",
        ),
    ],
    "conformal/test_full.py": [
        Mutant(
            "full conformal, k - 1", "conformal/full.py", "count + 1 - rank", "count + 2 - rank"
        ),
        Mutant(
            "full conformal, the new function moves no score",
            "conformal/posterior.py",
            "white[len(white) - n :].T @ like(",
            "0 * white[len(white) - n :].T @ like(",
        ),
        Mutant(
            "full conformal, a function that diverged is forgotten",
            "conformal/full.py",
            " - int(self.diverged[channel])",
            "",
        ),
    ],
    "promises/test_summary.py": [
        Mutant("a useless model passes", "conformal/verdict.py", "if not useless:", "if True:"),
        Mutant(
            "a needless width passes",
            "conformal/verdict.py",
            "if strictly > expected[1] + 1e-12:",
            "if False:",
        ),
    ],
    "cli/test_guarantee_options.py": [
        Mutant(
            "equal errors ranked in file order",
            "cli/run.py",
            "(counts.cumsum() - counts / 2)[which]",
            "which.argsort(kind='stable').argsort()",
        ),
    ],
    "meshes/test_promises.py": [
        Mutant(
            "a share of the area counts nodes",
            "conformal/guarantees.py",
            "np.cumsum(sizes[counted][order])",
            "np.cumsum(sizes[counted][order] > 0)",
        ),
        Mutant(
            "a mean on a mesh counts nodes",
            "conformal/functionals.py",
            "_sums(values, sizes) / _sums(values * 0 + 1, sizes)",
            "np.nanmean(values, axis=1)",
        ),
        Mutant(
            "a whole field on any mesh",
            "conformal/points/decision.py",
            "if otherwise.any() and not (is_average or self.online):",
            "if False:",
        ),
    ],
    "trajectories/test_lead_times.py": [
        Mutant(
            "one threshold for all times of a trajectory",
            "conformal/calibration.py",
            "if data.evolution and functional is None and isinstance(guarantee, Pointwise):",
            "if False:",
        ),
        Mutant(
            "a band around a trajectory that diverges",
            "conformal/scorer.py",
            "if self.functional or (diverged := self._diverged(center)) is None:",
            "if True:",
        ),
        Mutant(
            "other times of a training trajectory calibrate",
            "operators/origin.py",
            "if data.evolution and len(self.seen):",
            "if False:",
        ),
    ],
    "questions": [
        Mutant(
            "questions, the surrogate's errors are not counted",
            "questions/failure.py",
            "- _most(false_alarms, _MOST_WRONG * risk)",
            "",
        ),
        Mutant(
            "questions, draws stand for runs that crashed",
            "questions/failure.py",
            "    if condition:",
            "    if False:",
        ),
        Mutant(
            "questions, a set with n - 1 for n + 1",
            "questions/explanation.py",
            "(len(labelled) + 1) * level",
            "(len(labelled) - 1) * level",
        ),
        Mutant(
            "questions, a set calibrated without noise",
            "questions/explanation.py",
            "truth + measurement.noise *",
            "truth + 0 *",
        ),
        Mutant(
            "questions, calibration runs inform the choice",
            "questions/suggestion.py",
            "uncertainties(runs[~is_kept],",
            "uncertainties(runs,",
        ),
        Mutant(
            "questions, marked runs calibrate",
            "conformal/scored.py",
            "if data.trains_only.any():",
            "if False:",
        ),
    ],
    "cli/test_kinds_of_file.py": [
        Mutant(
            "any result of ours is replaced",
            "files/kinds.py",
            "if other is None and named_so and _MARKED.holds(path):",
            "if other is not None:",
        ),
    ],
}
MUTANTS = {"conformal/test_exact_coverage.py": RANK_RULE, "promises/test_pipelines.py": PIPELINES}
MUTANTS |= OTHERS


def passes(tests, mutant=None):
    """Whether these tests pass on a copy of the package with this edit."""
    with tempfile.TemporaryDirectory() as folder:
        package = shutil.copytree(ROOT / "cdeeponet", Path(folder, "cdeeponet"))
        if mutant:
            source = (package / mutant.file).read_text(encoding="utf-8")
            changed = source.replace(mutant.old, mutant.new, 1)
            (package / mutant.file).write_text(changed, encoding="utf-8")
        done = subprocess.run(
            [
                sys.executable,
                "-m",
                "pytest",
                "-xq",
                "--hypothesis-profile=unshrunk",
                ROOT / "tests" / tests,
            ],
            cwd=folder,
            env=os.environ | {"PYTHONPATH": folder, "OMP_NUM_THREADS": "1"},
            capture_output=True,
            text=True,
        )
    if done.returncode and not any(s in done.stdout for s in ("AssertionError", "Failed: ")):
        sys.exit(f"{mutant} broke the tests, and not by an assertion:\n{done.stdout[-2000:]}")
    return not done.returncode


def survives(tests, mutant):
    survived = passes(tests, mutant)
    print(f"{mutant.name}: {'SURVIVED' if survived else 'caught'}", flush=True)
    return survived


if __name__ == "__main__":
    word = " ".join(sys.argv[1:])
    chosen = [(tests, m) for tests, own in MUTANTS.items() for m in own if word in m.name]
    with ThreadPoolExecutor(2) as pool:
        if not all(pool.map(passes, {tests for tests, _ in chosen})):
            sys.exit("The tests fail without any mutant.")
        sys.exit(any(list(pool.map(survives, *zip(*chosen, strict=True)))))
