"""Which files of a folder or a pattern are runs, and what each run is called."""

import glob
import os
import re
from collections import Counter
from pathlib import Path
from typing import Any

from cdeeponet.data.matching import listed
from cdeeponet.errors import DataError
from cdeeponet.files.meshes.formats import COLLECTIONS, FOAM, SUFFIXES, is_foam_case, pieces_of


def is_pattern(source: Any) -> bool:
    is_path = isinstance(source, str | os.PathLike)
    return is_path and not Path(source).exists() and glob.has_magic(str(source))


def folder_of(source: Any) -> Path:
    """The folder itself, that of a file, or the part of a pattern that has no wildcard."""
    path = Path(source)
    if path.is_dir() and not is_foam_case(path):
        return path
    return next((own for own in path.parents if own.is_dir()), Path())


def mesh_paths(source: Any) -> list[Path]:
    """Of a file, an OpenFOAM case, a folder at any depth or a pattern, in natural order. Files
    that another lists as its pieces are left out."""
    if not isinstance(source, str | os.PathLike):
        return []
    roots = [Path(source)]
    if is_pattern(source):
        roots = list(map(Path, glob.glob(str(source), recursive=True)))  # noqa: PTH207
    paths = list(dict.fromkeys(path for root in roots for path in _within(root)))
    lists = [path for path in paths if path.suffix.lower() in COLLECTIONS]
    pieces = {os.path.normpath(piece) for path in lists for piece in pieces_of(path)}
    return sorted((path for path in paths if os.path.normpath(path) not in pieces), key=_natural)


def named_runs_in(source: Any) -> dict[str, Path]:
    """Each under the part of its path that tells it from the others.

    Raises `DataError` where several files may belong to one run.
    """
    paths = mesh_paths(source)
    if not paths:
        raise DataError(f"{source} matches no mesh file.")
    folders = Counter(path if path.is_dir() else path.parent for path in paths)
    folder, count = folders.most_common(1)[0]
    if count > 1 and len(folders) > 1 and not is_pattern(source):
        raise DataError(
            f"Cannot tell which files of {source} are runs: it has mesh files in several folders, "
            f"and {count} in {folder}. Give a pattern in quotes that matches one file for each "
            f"run, such as '{Path(source) / '*' / paths[-1].name}'."
        )
    names = _distinct_parts(paths)
    if len(paths) == 1 and Path(source) in paths[0].parents[1:]:  # its folder may be what counts
        names = [(paths[0].parent.relative_to(source) / names[0]).as_posix()]
    if twice := [name for name, times in Counter(names).items() if times > 1]:
        raise DataError(
            f"{source} has several files for {listed(twice)}. Give a pattern in quotes that "
            f"matches one format, such as '{folder_of(source) / f'*{paths[0].suffix}'}'."
        )
    return dict(zip(names, paths, strict=True))


def _within(path: Path) -> list[Path]:
    if path.suffix.lower() == FOAM and is_foam_case(path.parent):
        return [path.parent]
    if not path.is_dir():
        return [path] if path.suffix.lower() in SUFFIXES else []
    if is_foam_case(path):
        return [path]
    if path.suffix.lower() == ".zarr":
        return []
    entries = (own for own in path.iterdir() if not own.name.startswith("."))
    return [found for own in entries for found in _within(own)]


def _distinct_parts(paths: list[Path]) -> list[str]:
    """Without the extension, and without the folders and names at either end that all share."""
    parts = [(*p.absolute().parts[:-1], p.name if p.is_dir() else p.stem) for p in paths]
    if len(set(parts)) == 1:
        return [own[-1] for own in parts]
    while len({own[0] for own in parts}) == 1 and min(map(len, parts)) > 1:
        parts = [own[1:] for own in parts]
    while len({own[-1] for own in parts}) == 1 and min(map(len, parts)) > 1:
        parts = [own[:-1] for own in parts]
    return ["/".join(own) for own in parts]


def _natural(path: Path) -> list[Any]:
    """So that run_2 comes before run_10."""
    pieces = re.split(r"(\d+)", path.as_posix())
    return [int(own) if place % 2 else own for place, own in enumerate(pieces)]
