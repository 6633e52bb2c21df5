"""Text tables with a row for each function."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain, islice
from pathlib import Path
from statistics import mode

import numpy as np

from cdeeponet.data.arrays import Array
from cdeeponet.errors import FileError
from cdeeponet.files import limits
from cdeeponet.files.text_cells import Line, lines_of, number, numbers, require_one_decimal_mark
from cdeeponet.files.variable import TableOptions, Variable

ROW_LABELS = "row labels"
_LABELS = ("", "#", "id", "index", "run", "run id", "run_id", "case", "sample", "row", "unnamed: 0")
_COORDINATE = re.compile(r"(t|time|x|z|depth|step)\b.*")
_SUMMARIES = ("total", "totals", "sum", "mean", "average")
_NUMBERED = re.compile(r"(\D*?)[ _=@\[(]*(-?\d+[.,]?\d*(?:e[-+]?\d+)?)[\])]?", re.IGNORECASE)


def read_table(path: Path, options: TableOptions) -> dict[str, Variable]:
    """The whole table under the file's name, and each run of columns that share a name."""
    limits.check_unpacked(path, path.stat().st_size)
    lines = (line for line in lines_of(path) if not _is_remark(line[1]))
    top = list(islice(lines, 100))
    names, start, texts = _heading(path, top, options.header)
    table, labels = _body(path, top[start], chain(top[start:], lines), texts, options.decimal)
    names = [*names, *[""] * table.shape[1]][: table.shape[1]]
    found = {
        names[column] if column else ROW_LABELS: Variable(labels[:, place])
        for place, column in enumerate(texts)
    }
    filled = np.flatnonzero(~np.isnan(table).all(axis=0) | np.array(names, dtype=bool))
    kept = [column for column in range(filled[0], filled[-1] + 1) if column not in texts]
    first, name, down = table[:, kept[0]], names[kept[0]].lower(), False
    if len(kept) > 1:
        second, timed = table[:, kept[1]], bool(_COORDINATE.fullmatch(name))
        labelled = name in _LABELS[1:] or (any(names) and not name)
        if labelled or (_counts(first, second) and not timed):
            found[ROW_LABELS] = Variable(table[:, kept.pop(0)])
        else:
            rising = bool((np.diff(first) > 0).all())
            down = (timed and rising) or (_is_even(first) and not _is_even(second))
    if ROW_LABELS in found and names[0]:
        found[names[0]] = found[ROW_LABELS]
    table, names = table[:, kept], [names[column] for column in kept]
    if not any(names) and options.header is None and len(table) > 2:
        if _counts(table[0], table[1]):  # the column numbers that pandas writes
            return read_table(path, replace(options, header=True))
        if _is_even(table[0]) and not _is_even(table[1]):
            raise FileError(
                f"{path}, line {top[start][0]} is evenly spaced, unlike the next. Pass header=True "
                "or --header if it holds coordinates, or header=False or --no-header for a run."
            )
    if options.runs_last:
        return {path.stem: Variable(table[:, int(down) :], axis=first if down else None)}
    whole = replace(_variable(table, names), axis_down=bool(down))
    return found | _columns(table, names) | {path.stem: whole}


def _body(
    path: Path, first: Line, lines: Iterator[Line], texts: list[int], decimal: str | None
) -> tuple[Array, Array]:
    """The numbers, with NaN in the columns of text, and those columns."""
    width, labels, rows = len(first[1]), [], []
    least = width - (not first[1][-1].strip())

    def parsed() -> Iterator[Line]:
        for line, cells in lines:
            if len(cells) < least or "".join(cells[width:]).strip():
                raise FileError(
                    f"{path}, line {line}: {len(cells)} cells, but line {first[0]} has {width}. "
                    "Every run needs a cell in each column, even an empty one."
                )
            cells = [*cells, ""][:width]
            labels.append([cells[column].strip() for column in texts])
            if texts and labels[-1][0].lower() in _SUMMARIES:
                raise FileError(f"{path}, line {line}: {labels[-1][0]!r} is no run. Remove it.")
            for column in texts:
                cells[column] = "nan"
            rows.append(numbers(path, line, cells))
            yield line, cells

    require_one_decimal_mark(path, parsed(), decimal)
    return np.array(rows), np.array(labels)


def _is_remark(cells: list[str]) -> bool:
    """Not a column called #, nor a spreadsheet's #N/A or #DIV/0!."""
    first = cells[0].strip()
    return first.startswith(("#", "%")) and not (cells[1:] and re.fullmatch(r"#[A-Z/0!?]*", first))


def _heading(path: Path, top: list[Line], header: bool | None) -> tuple[list[str], int, list[int]]:
    """The names of the columns, the first line of data among `top`, and its columns of text."""
    kinds = [tuple(number(cell) is None for cell in cells) for _, cells in top]
    numeric = [i for i, kind in enumerate(kinds) if kind.count(False) >= kind.count(True)]
    if not numeric:
        raise FileError(f"{path} has no rows of numbers. Save a table with a row for each run.")
    usual = mode(kinds[i] for i in numeric[len(numeric) // 2 :])

    def is_data(kind: tuple[bool, ...], cells: list[str]) -> bool:
        values = np.count_nonzero(~np.isnan(np.array(list(map(number, cells)), float)))
        return bool(values and (kind == usual or 2 * values > max(len(usual), 2)))

    start = next((i for i, (_, cells) in enumerate(top) if is_data(kinds[i], cells)), numeric[0])
    cells = top[start][1]
    # Numbers can head the columns too, after a corner that is empty or names the row labels.
    labelled = usual[0] or _counts(np.array([number(c[0]) for _, c in top[start + 1 :]], float))
    corner = cells[0].strip().lower()
    cornered = corner in _LABELS[1:] or _COORDINATE.fullmatch(corner) or (labelled and not corner)
    cornered = cornered and (kinds[start] != usual or corner in _LABELS)
    headed = start and sum(map(bool, top[start - 1][1])) >= len(cells) - 1 > 1
    start += bool(not headed and (cornered if header is None else header))
    if start == len(top):
        raise FileError(f"{path} has a header, but no runs.")
    above = [c for _, c in top[:start] if 2 * sum(map(bool, map(str.strip, c))) > len(usual) - 1]
    names = [name.strip() for name in above[0]] if above and len(above[0]) >= len(usual) - 1 else []
    if labelled and len(names) == len(usual) - 1:  # R writes no header for its row labels
        names = ["", *names]
    return names, start, [column for column, text in enumerate(usual) if text]


def _counts(values: Array, beside: Array | None = None) -> bool:
    """Whether these are 0, 1, 2, ... or 1, 2, 3, ..., beside values that are not evenly spaced."""
    counting = len(values) > 2 and values[0] in (0, 1) and bool((np.diff(values) == 1).all())
    return counting and (beside is None or not _is_even(beside))


def _is_even(values: Array) -> bool:
    steps = np.diff(values)
    return len(steps) > 1 and steps[0] != 0 and bool(np.ptp(steps) < 0.02 * abs(steps[0]))


def _variable(table: Array, names: list[str]) -> Variable:
    matches = [_NUMBERED.fullmatch(name) for name in names]
    axis = np.array([number(match[2]) if match else np.nan for match in matches])
    numbered = all(matches) and len({match and match[1] for match in matches}) == 1
    known = numbered and len(set(axis)) == len(axis) > 2 and not _counts(axis)
    return Variable(table, columns=tuple(names) * any(names), axis=axis if known else None)


def _columns(table: Array, names: list[str]) -> dict[str, Variable]:
    """f1, f2, u1, u2 and mass become f, u and mass."""
    groups = defaultdict(list)
    for column, name in enumerate(names):
        groups[match[1] if (match := _NUMBERED.fullmatch(name)) else name].append(column)
    return {
        name: _variable(table[:, own], [names[column] for column in own])
        for name, own in groups.items()
        if name and len(groups) > 1
    }
