import pytest

import cdeeponet as cd
from cdeeponet.studies import Section, Study

pytestmark = pytest.mark.usefixtures("fresh_registry")
CALLS = []


class Finishes(Study):
    def run(self):
        CALLS.append(self)
        section = Section(title="Finished first", rows=[{"n": "1"}])
        with section.picture("A line") as figure:
            figure.subplots().plot([0, 1])
        return [section]


class Interrupted(Study):
    def run(self):
        raise KeyboardInterrupt


def test_finished_studies_outlive_an_interruption_and_are_not_run_twice(cli, tmp_path):
    cd.register("finishes", Finishes)
    cd.register("interrupted", Interrupted)
    assert cli("reproduce", "finishes", "interrupted", "--out", tmp_path).exit_code != 0
    assert "Finished first" in (tmp_path / "report.html").read_text()
    assert (tmp_path / "finishes/table-1.csv").read_text() == "n\n1\n"
    assert (tmp_path / "finishes/figure-1.png").read_bytes().startswith(b"\x89PNG")
    assert "kept" in cli("reproduce", "finishes", "--out", tmp_path).stderr
    assert len(CALLS) == 1
    cli("reproduce", "finishes", "--again", "--out", tmp_path)
    assert len(CALLS) == 2


def test_an_unknown_study_lists_the_choices(cli, tmp_path):
    assert "Did you mean 'burgers'" in cli("reproduce", "burger", "--out", tmp_path).stderr
