"""Every Python example in the manual runs; the examples of one page share their variables."""

import functools
import re
from pathlib import Path

import pytest

import cdeeponet as cd

ROOT = Path(__file__).parents[1]
EXAMPLES = {
    page.name: blocks
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
    if (blocks := re.findall(r"```python\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL))
}


@pytest.mark.parametrize("page", EXAMPLES)
def test_the_examples_run(page, tmp_path, monkeypatch, fresh_registry):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(cd, "fit", functools.partial(cd.fit, steps=20))
    variables = {"__name__": "example"}
    for block in EXAMPLES[page]:
        exec(compile(block, page, "exec"), variables)
