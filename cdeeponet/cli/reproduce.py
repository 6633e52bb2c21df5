"""`cdeeponet reproduce`: rerun studies, keeping each as it finishes."""

import base64
import csv
import time
from importlib import metadata
from pathlib import Path

import click
from pydantic import BaseModel

import cdeeponet as cd
from cdeeponet import registry
from cdeeponet.files import kinds
from cdeeponet.interfaces.study import Study
from cdeeponet.paths import reading, replacing, staging
from cdeeponet.report.page import Section, render_page

_RECORD = "study.json"


class Finished(BaseModel):
    version: str
    quick: bool
    seconds: float
    sections: list[Section]


def reproduce(names: tuple[str, ...], out: Path, quick: bool, again: bool) -> None:
    everything, version = registry.names(Study), metadata.version("cdeeponet")
    studies = {name: registry.resolve(Study, name, quick=quick) for name in names or everything}
    root = out / "quick" if quick else out  # a quick run never replaces a full one
    kinds.STUDIES.require_replaceable(root / "report.html")
    for name in studies:
        _require_own_folder(root / name)
    for number, (name, study) in enumerate(studies.items(), start=1):
        earlier = _finished(root / name)
        if earlier and earlier.version == version and not again:
            click.echo(f"[{number}/{len(studies)}] {name}: kept (--again reruns it)", err=True)
            continue
        click.echo(f"[{number}/{len(studies)}] {name}", err=True)
        start = time.monotonic()
        sections = [Section.model_validate(own, from_attributes=True) for own in study.run()]
        seconds = time.monotonic() - start
        _keep(
            Finished(version=version, quick=quick, seconds=seconds, sections=sections), root / name
        )
        _write_page(root, everything)
    click.echo(f"Report: {_write_page(root, everything)}")


def _require_own_folder(folder: Path) -> None:
    """Tables and figures bear no mark, so the record beside them vouches for them."""
    taken = [*folder.glob("table-*.csv"), *folder.glob("figure-*.png")]
    if taken and not _finished(folder):
        raise cd.FileError(f"{taken[0]} was not written by cdeeponet. Choose another --out.")


def _finished(folder: Path) -> Finished | None:
    if not (folder / _RECORD).exists():
        return None
    with reading(folder / _RECORD, "the record of a study") as path:
        return Finished.model_validate_json(path.read_bytes())


def _keep(study: Finished, folder: Path) -> None:
    tables = [section.rows for section in study.sections if section.rows]
    pictures = [png for section in study.sections for png in section.pictures.values()]
    with staging(folder) as scratch:
        for number, rows in enumerate(tables, start=1):
            with (scratch / f"table-{number}.csv").open("w", newline="", encoding="utf-8") as file:
                csv.writer(file).writerows([rows[0], *(row.values() for row in rows)])
        for number, png in enumerate(pictures, start=1):
            (scratch / f"figure-{number}.png").write_bytes(base64.b64decode(png))
        (scratch / _RECORD).write_text(study.model_dump_json(), encoding="utf-8")


def _write_page(root: Path, names: list[str]) -> Path:
    done = [study for name in names if (study := _finished(root / name))]
    lead = f"{len(done)} of {len(names)} studies, in {sum(s.seconds for s in done):.0f} s."
    if any(study.quick for study in done):
        lead += " Quick settings: the models are barely trained, so only coverage is comparable."
    page = render_page("Reproduced studies", lead, [s for study in done for s in study.sections])
    with replacing(root / "report.html") as scratch:
        scratch.write_text(page, encoding="utf-8")
    return root / "report.html"
