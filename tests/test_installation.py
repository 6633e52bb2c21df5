"""The package and the example plugins, installed from wheels and used outside the checkout."""

import json
import os
import re
import shutil
import subprocess
import sys
import sysconfig
import venv
import zipfile
from pathlib import Path

ROOT = Path(__file__).parents[1]


def run(*command, cwd):
    variables = {key: value for key, value in os.environ.items() if key != "PYTHONPATH"}
    return subprocess.run(
        list(map(str, command)), cwd=cwd, env=variables, capture_output=True, text=True
    )


def succeed(*command, cwd):
    done = run(*command, cwd=cwd)
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_the_example_plugin_runs_saves_and_reloads_and_is_missed_by_name(tmp_path):
    source, pip = tmp_path / "source", [sys.executable, "-m", "pip", "-q"]
    shutil.copytree(ROOT, source, ignore=shutil.ignore_patterns(".*", "*.egg-info", "build"))
    build = ["wheel", "--no-deps", "--no-build-isolation", source, *source.glob("plugins/example*")]
    succeed(*pip, *build, cwd=tmp_path)
    wheels = sorted(tmp_path.glob("*.whl"))
    packed = zipfile.ZipFile(wheels[0]).namelist()
    assert "cdeeponet/py.typed" in packed and not any(
        re.search("example|_pod", name) for name in packed
    )

    # A new environment that borrows only the heavy dependencies.
    venv.create(tmp_path / "env")
    paths = sysconfig.get_paths("venv", {"base": tmp_path / "env"})
    python, command = (Path(paths["scripts"], name) for name in ("python", "cdeeponet"))
    succeed(*pip, "--python", python, "install", "--no-deps", *wheels, cwd=tmp_path)
    Path(paths["purelib"], "borrowed.pth").write_text(sysconfig.get_path("purelib"))

    checks = (
        "import cdeeponet.testing as t; print(t.__file__); t.check_model('concatenated');"
        "t.check_head('laplace'); t.check_score('relative', 10); t.check_problem('cooling');"
        "import cdeeponet as cd, numpy as np; d = cd.problem('cooling').sample(200, seed=5);"
        "np.savez('new.npz', f=d.inputs, u=d.outputs)"
    )
    assert succeed(python, "-c", checks, cwd=tmp_path).startswith(paths["purelib"])
    options = ["--model", "concatenated", "--head", "laplace", "--score", "relative", "--steps", 20]
    succeed(command, "run", "cooling", *options, "--out", "o", cwd=tmp_path)
    evaluate = [command, "evaluate", "o/model.zarr.zip", "new.npz", "--json"]
    assert "consistent" in json.loads(succeed(*evaluate, cwd=tmp_path))["verdict"]
    succeed(command, "run", "cooling", "--model", "pod", "--steps", 20, "--out", "p", cwd=tmp_path)
    with_trees = succeed(command, "evaluate", "p/model.zarr.zip", "new.npz", "--json", cwd=tmp_path)
    assert "consistent" in json.loads(with_trees)["verdict"]
    succeed(*pip, "--python", python, "uninstall", "-y", "cdeeponet-example", cwd=tmp_path)
    assert "'cdeeponet-example', which is not installed" in run(*evaluate, cwd=tmp_path).stderr
