"""Breaks the guarantee in each known way, and shows that the suite fails: `make mutants`."""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).parents[1]
RANK = "return math.ceil((n + 1) * level)"
PICK = "return self.rungs[np.arange(len(self.rungs)), self.ranks(alpha, delta) - 1]"
MUTANTS = {
    "k + 1": ("rank.py", RANK, f"return min(n + 1, {RANK[7:]} + 1)"),
    "k - 1": ("rank.py", RANK, f"return max(1, {RANK[7:]} - 1)"),
    "a clamped rank": ("rank.py", RANK, f"return min(max(n, 1), {RANK[7:]})"),
    "an interpolated quantile": (
        "ladder.py",
        PICK,
        f"below = {PICK[7:].replace('- 1]', '- 2]')}; at = {PICK[7:]}; "
        "return np.where(below < at, (below + at) / 2, at)",
    ),
    "< for ≤ in the band": ("band.py", "(outputs <= self.upper)", "(outputs < self.upper)"),
    "< for ≤ in the score": (
        "scoring.py",
        "return lower, upper\n\n\ndef",
        "return lower, upper - 1e-9 * np.abs(upper).clip(max=1e300)\n\n\ndef",
    ),
    "⌊γN⌋": ("guarantees.py", "math.ceil(gamma", "math.floor(gamma"),
    "pooled points": (
        "calibration.py",
        "Ladder.of(view(scores, rows), data.units[rows])",
        "Ladder.of(p := scores[rows].reshape(-1, 1, scores.shape[2]), np.arange(len(p)))",
    ),
    "no mass at infinity": ("rank.py", RANK, "return max(1, math.ceil(n * level))"),
    "no test weight": ("ladder.py", "(heights[-1] + weights)", "(heights[-1] + 0 * weights)"),
}


def passes(file="rank.py", old="", new=""):
    """Whether the exact tests pass on a copy of the package with this edit."""
    with tempfile.TemporaryDirectory() as folder:
        target = shutil.copytree(ROOT / "cdeeponet", Path(folder, "cdeeponet")) / "conformal" / file
        source = target.read_text(encoding="utf-8")
        if old not in source:
            sys.exit(f"{file} no longer has {old!r}: update this script.")
        target.write_text(source.replace(old, new, 1), encoding="utf-8")
        tests = ROOT / "tests/conformal/test_exact_coverage.py"
        done = subprocess.run(
            [sys.executable, "-m", "pytest", "-xq", "--hypothesis-profile=unshrunk", tests],
            cwd=folder,
            env=os.environ | {"PYTHONPATH": folder},
            capture_output=True,
            text=True,
        )
    if done.returncode and "AssertionError" not in done.stdout:
        sys.exit(f"The tests broke for another reason than an assertion:\n{done.stdout[-2000:]}")
    return not done.returncode


if __name__ == "__main__":
    if not passes():
        sys.exit("The tests fail without any mutant.")
    survivors = []
    for name, edit in MUTANTS.items():
        survivors += [name] * (survived := passes(*edit))
        print(f"{name}: {'SURVIVED' if survived else 'caught'}", flush=True)
    sys.exit(bool(survivors))
