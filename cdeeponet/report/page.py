"""One offline HTML page from sections of text, tables and pictures."""

import base64
import io
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import jinja2
import matplotlib as mpl
from matplotlib.figure import Figure
from pydantic import BaseModel

STYLE: Any = {
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlesize": 10,
    "axes.formatter.limits": (-3, 4),
    "font.size": 9,
    "legend.frameon": False,
    "text.parse_math": False,  # names from users' files are text, whatever they hold
}
"""The settings of Matplotlib for every picture."""


class Section(BaseModel):
    """A heading, a paragraph, a table with a row for each dict, and pictures."""

    title: str
    text: str = ""
    rows: list[dict[str, str]] = []
    pictures: dict[str, str] = {}
    """From caption to PNG in base64."""

    @contextmanager
    def picture(self, caption: str, size: tuple[float, float] = (9, 3)) -> Iterator[Figure]:
        """A figure to draw on, which joins the section when the block ends."""
        with mpl.rc_context(STYLE):
            figure, png = Figure(figsize=size, layout="constrained"), io.BytesIO()
            yield figure
            figure.savefig(png, format="png", dpi=110, metadata={"Software": None})
        self.pictures[caption] = base64.b64encode(png.getvalue()).decode()


def render_page(title: str, lead: str, sections: Sequence[Section]) -> str:
    templates = jinja2.Environment(loader=jinja2.PackageLoader("cdeeponet.report"), autoescape=True)
    return templates.get_template("page.html").render(title=title, lead=lead, sections=sections)
