"""Every example in the manual runs; the examples of one page share their variables and files."""

import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

import cdeeponet as cd

ROOT = Path(__file__).parents[1]
EXAMPLES = {
    page.name: blocks
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
    if (blocks := re.findall(r"```(\w+)\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL))
}


@pytest.mark.parametrize("page", EXAMPLES)
def test_the_examples_run(page, cli, tmp_path, monkeypatch, fresh_registry):
    """Installing and `torchrun` have tests of their own."""
    fit, variables = cd.fit, {"__name__": "example"}
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("DDE_BACKEND", "pytorch")
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")  # or DeepXDE changes torch's default device
    monkeypatch.setattr(cd, "fit", lambda *given, **named: fit(*given, **named | {"steps": 20}))
    for language, block in EXAMPLES[page]:
        if language == "python":
            exec(compile(block, page, "exec"), variables)
        elif language == "toml" and block.startswith("# "):
            Path(block.split()[1]).write_text(block)
        for line in re.findall(r"^cdeeponet (.*)", block, re.MULTILINE) * (language == "sh"):
            if "cooling" not in line:  # which needs the example package
                result = cli(*shlex.split(line))
                assert result.exit_code == 0, result.stderr


def test_the_tutorial_shows_the_whole_example_package():
    shown = [block for _, block in EXAMPLES["plugins.md"]]
    example = ROOT / "plugins/example"
    for file in [example / "pyproject.toml", *example.glob("cdeeponet_example/*.py")]:
        assert file.read_text() in shown, file


def test_the_site_builds_without_a_broken_link(tmp_path):
    command = [sys.executable, "-m", "mkdocs", "build", "--strict", "--site-dir", tmp_path]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "Calibrate once" in (tmp_path / "api.html").read_text()
