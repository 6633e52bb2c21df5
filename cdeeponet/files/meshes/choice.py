"""Whether the paths that were given are mesh files, and no tables or arrays."""

import zipfile
from contextlib import suppress
from pathlib import Path

from cdeeponet.errors import CdeeponetError, DataError, FileError
from cdeeponet.files.formats import tables_in
from cdeeponet.files.meshes.formats import is_foam_case
from cdeeponet.files.meshes.listing import is_pattern, mesh_paths
from cdeeponet.files.options import Options, as_list


def holds_meshes(options: Options) -> bool:
    """A folder that holds the results as tables is read as tables, whatever else is in it."""
    sources = [own for own in (options.path, options.outputs_path) if isinstance(own, str | Path)]
    for source in sources:
        _refuse_zipped_case(Path(source))
        if not (mesh_paths(source) or is_pattern(source)):
            continue
        is_folder = Path(source).is_dir() and not is_foam_case(Path(source))
        if is_folder and options.outputs_path is None and _has_results(Path(source), options):
            return False
        if options.schema and not options.schema.mesh_kind:
            raise DataError(f"{source} holds mesh files, but this model was made without a mesh.")
        return True
    return False


def _has_results(folder: Path, options: Options) -> bool:
    tables, keys = tables_in(folder), as_list(options.outputs)
    if options.schema:
        return bool(tables) and not options.schema.mesh_kind
    if not (keys and tables):
        return len(tables) > 1
    from cdeeponet.files.tables.opening import open_tables  # pandas is slow to import
    from cdeeponet.files.tables.side import TableSide

    for path in tables:
        with suppress(CdeeponetError):
            (table,), _ = open_tables(path, options.for_files, ("inputs",))
            if TableSide(table, Options(path), ("inputs",)).has(keys[0]):
                return True
    return False


def _refuse_zipped_case(path: Path) -> None:
    if path.suffix.lower() == ".zip" and zipfile.is_zipfile(path):
        with suppress(zipfile.BadZipFile), zipfile.ZipFile(path) as archive:
            if any(name.endswith("system/controlDict") for name in archive.namelist()):
                raise FileError(f"{path} holds OpenFOAM cases. Unzip it, and give their folder.")
