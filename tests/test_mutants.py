from pathlib import Path

from mutants import MUTANTS

import cdeeponet as cd


def test_every_mutant_still_finds_the_line_that_it_changes():
    """`make mutants` is too slow for every run, and must not go stale unnoticed."""
    for mutant in (mutant for own in MUTANTS.values() for mutant in own):
        source = (Path(cd.__file__).parent / mutant.file).read_text(encoding="utf-8")
        assert mutant.old in source, mutant.name
