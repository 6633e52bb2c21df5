"""A model's inputs as a table of named numbers."""

from dataclasses import dataclass
from functools import cached_property
from math import prod
from typing import Any

import numpy as np
import pandas as pd

import cdeeponet as cd
from cdeeponet import toolkit

MOST_PARAMETERS = 64


@dataclass(frozen=True, eq=False)
class Parameters:
    """Its matrices have a column for each parameter, in which a category is its number."""

    names: list[str]
    categories: dict[str, tuple[str, ...]]
    units: dict[str, str]
    runs: cd.OperatorData

    @classmethod
    def of(cls, runs: cd.OperatorData) -> "Parameters":
        """Raises `SettingsError` if the inputs are too many to be parameters."""
        names: list[str] = []
        categories: dict[str, tuple[str, ...]] = {}
        units: dict[str, str] = {}
        for key, shape in runs.query.shapes.items():
            if labels := runs.query.labels.get(key):
                categories |= labels.categories
                units |= labels.units
            names += labels.columns if labels and labels.columns else _numbered(key, prod(shape))
        if len(names) > MOST_PARAMETERS:
            raise cd.SettingsError(
                f"This needs a model of at most {MOST_PARAMETERS} parameters, but its inputs have "
                f"{len(names)} values."
            )
        return cls(names, categories, units, runs)

    @cached_property
    def known(self) -> cd.Array:
        """Those of the runs."""
        return self.values(self.runs.query)

    def called(self, name: str) -> str:
        """As the model spells it. Raises `SettingsError` if there is none."""
        if (found := toolkit.Finder(self.names).get(name)) is None:
            raise cd.SettingsError(toolkit.unknown("parameter", name, self.names))
        return found

    def values(self, query: cd.Query) -> cd.Array:
        widths = [len(self.categories.get(name, [name])) for name in self.names]
        parts = np.split(query.flat(), np.cumsum(widths)[:-1], axis=1)
        columns = [
            part.argmax(axis=1) if name in self.categories else part[:, 0]
            for name, part in zip(self.names, parts, strict=True)
        ]
        return np.column_stack(columns).astype(np.float64)

    def query(self, values: cd.Array) -> cd.Query:
        """The inverse of `values`."""
        columns = [
            column[:, None] == np.arange(len(self.categories[name]))
            if name in self.categories
            else column
            for name, column in zip(self.names, values.T, strict=True)
        ]
        shapes = self.runs.query.shapes
        ends = np.cumsum([prod(shape) for shape in shapes.values()])
        parts = np.split(np.column_stack(columns).astype(np.float64), ends[:-1], axis=1)
        named = {key: own.reshape(-1, *shapes[key]) for key, own in zip(shapes, parts, strict=True)}
        query = self.runs.query.with_values(named, self.runs.domain)
        query.ids = None
        return query

    def frame(self, values: cd.Array) -> pd.DataFrame:
        """With categories as text."""
        columns: dict[str, Any] = dict(zip(self.names, values.T, strict=True))
        for name, texts in self.categories.items():
            columns[name] = np.array(texts)[columns[name].astype(int)]
        return pd.DataFrame(columns)


def _numbered(key: str, count: int) -> list[str]:
    stem = "x" if key == "inputs" else key
    if count == 1 and key != "inputs":
        return [key]
    return [f"{stem}{number}" for number in range(1, count + 1)]
