"""Every example in the manual runs; the examples of one page share their variables and files."""

import re
import shlex
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

import cdeeponet as cd
from cdeeponet import questions, studies, testing, toolkit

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
    monkeypatch.setattr("cdeeponet.one_step.fit", cd.fit)
    for language, block in EXAMPLES[page]:
        if language == "python":
            exec(compile(block, page, "exec"), variables)
        elif language == "toml" and block.startswith("# "):
            Path(block.split()[1]).write_text(block)
        for line in re.findall(r"^cdeeponet (.*)", block, re.MULTILINE) * (language == "sh"):
            if not re.search("cooling|pod", line):  # which need the example packages
                result = cli(*shlex.split(line))
                assert result.exit_code == 0, result.stderr


@pytest.mark.parametrize(
    ("page", "package"), [("plugins.md", "example"), ("any-model.md", "example_pod")]
)
def test_a_tutorial_shows_the_whole_of_its_example_package(page, package):
    shown, example = [block for _, block in EXAMPLES[page]], ROOT / "plugins" / package
    for file in [example / "pyproject.toml", *example.glob("cdeeponet_*/*.py")]:
        assert file.read_text() in shown, file


@pytest.mark.parametrize(
    "module", [cd, questions, toolkit, studies, testing], ids=lambda m: m.__name__
)
def test_the_api_reference_has_exactly_the_public_names(module):
    sections = re.split(r"^## ", (ROOT / "docs/api.md").read_text(), flags=re.MULTILINE)
    (section,) = (own for own in sections if own.startswith(f"`{module.__name__}`\n"))
    assert sorted(re.findall(r"^::: .*\.(\w+)$", section, re.MULTILINE)) == sorted(module.__all__)


def test_the_site_builds_without_a_broken_link(tmp_path):
    command = [sys.executable, "-m", "mkdocs", "build", "--strict", "--site-dir", tmp_path]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "Calibrate once" in (tmp_path / "api.html").read_text()


def test_the_picture_of_the_architecture_shows_the_layers_that_are_enforced():
    contracts = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["importlinter"]
    picture = EXAMPLES["architecture.md"][0][1]
    rows = [line.split("│")[1:-1] for line in picture.splitlines() if line.startswith("│")]
    assert [" | ".join(map(str.strip, row)) for row in rows] == contracts["contracts"][0]["layers"]
