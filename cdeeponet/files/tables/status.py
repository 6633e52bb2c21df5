"""Columns that say which runs failed, and which may only train."""

import re
from dataclasses import dataclass

import numpy as np

from cdeeponet.data.arrays import Array
from cdeeponet.data.labels import FINISHED_ONLY, TRAINS_ONLY
from cdeeponet.data.matching import folded, listed
from cdeeponet.data.tables.cells import Kind
from cdeeponet.data.tables.table import Table

_STATUS = re.compile(r"(\w+[ _]?)?status|outcome")
_WENT_WELL = re.compile(r"((is|has)[ _]?)?(converged|success(ful)?|succeeded|completed|finished)")
_WENT_WRONG = re.compile(r"((is|has)[ _]?)?(failed|crashed|diverged)")
_EXIT_CODE = re.compile(r"(exit|return|error)[ _]?code")
_SUCCESSES = re.compile(r"ok(ay)?|y(es)?|t(rue)?|done|pass\w*|(succe|complet|converg|finish)\w*")
_FAILURES = re.compile(
    r"(fail|error|crash|abort|diverg|cancel|kill|time.?out|timed.out|out.of.memory|not.conv).*"
    r"|no?|f(alse)?"
)

_NO = ("0", "0.0", "no", "false")


@dataclass(frozen=True, eq=False)
class Status:
    failed: Array
    """For each row. Where its meaning is in doubt, a run stays: that can only widen the band."""
    remark: str = "says which runs failed"
    trains_only: Array | None = None
    finished_only: bool = False


def status_in(table: Table, name: str) -> Status | None:
    """None for a column that is about something else."""
    header, kind = folded(name), table.kinds[name]
    if header.replace(" ", "_") == TRAINS_ONLY:
        cells = table.columns[name].astype(object)
        tells = any(FINISHED_ONLY in folded(own) for own in cells.unique())
        says_no = cells.isna() | cells.map(folded).isin(_NO)
        return Status(np.zeros(len(table), dtype=bool), "", ~says_no.to_numpy(), tells)
    if kind is Kind.CATEGORIES:
        return _in_words(table, name)
    if kind is not Kind.NUMBERS or table.columns[name].dtype.kind not in "biuf":
        return None
    if _EXIT_CODE.fullmatch(header):
        return Status(np.nan_to_num(table.numbers(name)) != 0)
    about_runs = any(own.fullmatch(header) for own in (_STATUS, _WENT_WELL, _WENT_WRONG))
    if not about_runs or not table.columns[name].dropna().isin([0, 1]).all():
        return None
    if _WENT_WELL.fullmatch(header):
        return Status(table.numbers(name) != 1)
    # 0 may be success or failure, and it may be the part that failed and not the simulation.
    return Status(np.zeros(len(table), dtype=bool), "may mark runs that failed; all were kept")


def _in_words(table: Table, name: str) -> Status | None:
    header, column = folded(name), table.columns[name]
    is_status = _STATUS.fullmatch(header) or _WENT_WELL.fullmatch(header)
    if not (is_status or header == "state"):
        return None
    words = column.dropna().unique()
    failures = [own for own in words if _FAILURES.fullmatch(folded(own))]
    others = [own for own in words if own not in failures and not _SUCCESSES.fullmatch(folded(own))]
    if others and not is_status:  # the state of a material
        return None
    found = Status(np.asarray(column.isin(failures)))
    return (
        Status(found.failed, f"{found.remark}; kept those with {listed(others)}")
        if others
        else found
    )
