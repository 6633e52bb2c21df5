"""Fields on the cells of a mesh, to scale: flat in a plane, and as a shaded surface in space."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.cm import ScalarMappable
from matplotlib.collections import LineCollection, PolyCollection
from matplotlib.colors import Normalize, to_rgba
from matplotlib.figure import FigureBase
from matplotlib.ticker import MaxNLocator
from mpl_toolkits.mplot3d.art3d import Line3DCollection, Poly3DCollection

from cdeeponet.data.arrays import Array, evenly_spaced, nan_mean
from cdeeponet.data.meshes.cells import Pieces
from cdeeponet.data.meshes.geometry import outer_facets
from cdeeponet.data.meshes.mesh import CELLS, Mesh

_MOST_DOTS = 50_000
_SHADE = 0.25
"""How much darker a face is when it is seen edge on."""
_ELEVATION, _TURN = 25, 55


@dataclass(frozen=True, eq=False)
class Drawing:
    """What can be seen of a mesh."""

    mesh: Mesh
    axes: list[int]
    """The two or three coordinates that are drawn. In space, the last points upwards."""
    pieces: list[Pieces]
    """Polygons or lines. None for a cloud of points."""
    azimuth: float
    """From which it is seen in space, in degrees."""

    @classmethod
    def of(cls, mesh: Mesh, values: Array) -> "Drawing":
        """It is seen from the side where these values stand out most. A solid shows its outer
        faces, or only its top if it is one cell thick."""
        nodes, cells = mesh.nodes, mesh.cells
        low, high = nodes.min(axis=0), nodes.max(axis=0)
        rounding = 1e-6 * (high - low).max()
        is_spread = ((nodes > low + rounding) & (nodes < high - rounding)).any(axis=0)
        flat = [int(np.where(is_spread, np.inf, high - low).argmin())] * (not is_spread.all())
        axes = [axis for axis in range(len(low)) if len(low) == 2 or axis not in flat]
        if len(axes) == 3 and (high - low)[2] > 1.5 * (high - low)[:2].max():
            axes = [2, 0, 1]  # a tall body lies on its side
        peak = np.nan_to_num(np.abs(values - nan_mean(values, 0))).argmax()
        x, y = np.where(mesh.points[peak] < (low + high) / 2, -1, 1)[axes[:2]]
        azimuth = y * (_TURN if x > 0 else 180 - _TURN)
        if not (cells and cells.dimension):
            return cls(mesh, axes, [], azimuth)
        pieces = outer_facets(nodes, cells) if cells.dimension == 3 else list(cells.corners())
        if cells.dimension == 3 and flat:
            on_top = nodes[:, flat[0]] > high[flat[0]] - rounding
            tops = [on_top[own.nodes].all(axis=1) for own in pieces]
            pieces = [
                Pieces(p.owners[top], p.nodes[top]) for p, top in zip(pieces, tops, strict=True)
            ]
        return cls(mesh, axes, [own for own in pieces if len(own.owners)], azimuth)

    @property
    def in_space(self) -> bool:
        return len(self.axes) == 3

    def panels(self, figure: FigureBase, count: int) -> list[Any]:
        """Two in a row."""
        kind = {"projection": "3d"} if self.in_space else {}
        grid = figure.subplots(-(-count // 2), min(count, 2), squeeze=False, subplot_kw=kind)
        return list(grid.ravel())

    def draw(
        self, panel: Any, values: Array, marks: dict[str, Array], labels: list[str], **style: Any
    ) -> None:
        """A value for each point.

        Args:
            marks: For each colour, whether each point is marked with it.
            labels: Of all the coordinates.
            style: `cmap`, `vmin` and `vmax`.
        """
        norm = Normalize(style.get("vmin"), style.get("vmax"))
        norm.autoscale_None(np.ma.masked_invalid(values))
        colours = ScalarMappable(
            norm, colormaps[style.get("cmap", "viridis")].with_extremes(bad="0.85")
        )
        if self.in_space:
            self._in_space(panel, values, colours, marks)
        else:
            self._in_a_plane(panel, values, colours, marks)
        for name, axis in zip("xyz", self.axes, strict=False):
            getattr(panel, f"set_{name}label")(labels[axis])
        panel.figure.colorbar(colours, ax=panel, shrink=0.8, pad=0.1 if self.in_space else 0.03)

    def _in_a_plane(self, panel: Any, values: Array, colours: Any, marks: dict[str, Array]) -> None:
        mesh, style = self.mesh, {"cmap": colours.cmap, "norm": colours.norm}
        nodes, points = mesh.nodes[:, self.axes], mesh.points[:, self.axes]
        if not self.pieces:
            some = evenly_spaced(len(points), _MOST_DOTS)
            panel.scatter(*points[some].T, c=values[some], s=12, **style)
        elif mesh.dimension > 1 and mesh.at != CELLS and np.isfinite(values).all():
            triangles = np.concatenate([fan for own in self.pieces for fan in _fans(own.nodes)])
            panel.tripcolor(*nodes.T, triangles, values, shading="gouraud", **style)
        else:
            for own in self.pieces:
                kind: Any = PolyCollection if mesh.dimension > 1 else LineCollection
                shown = colours.to_rgba(self._of_pieces(values, own))
                panel.add_collection(
                    kind(nodes[own.nodes], color=shown, linewidth=0.3 if mesh.dimension > 1 else 3)
                )
        for colour, marked in marks.items():
            panel.plot(*points[marked].T, ".", color=colour, ms=min(5, 80 / len(points) ** 0.5))
        panel.autoscale_view()
        panel.set_aspect("equal")

    def _in_space(self, panel: Any, values: Array, colours: Any, marks: dict[str, Array]) -> None:
        """Marks colour whole faces, since dots would show through from the far side."""
        nodes = self.mesh.nodes[:, self.axes]
        if self.pieces:
            panel.add_collection3d(self._surface(nodes, values, colours, marks))
        else:
            some = evenly_spaced(len(nodes), _MOST_DOTS)
            panel.scatter(*nodes[some].T, c=colours.to_rgba(values[some]), s=6)
        low, high = nodes.min(axis=0), nodes.max(axis=0)
        panel.set(xlim=(low[0], high[0]), ylim=(low[1], high[1]), zlim=(low[2], high[2]))
        panel.set_box_aspect(high - low)
        panel.view_init(_ELEVATION, self.azimuth)
        panel.grid(False)
        for axis, extent in zip((panel.xaxis, panel.yaxis, panel.zaxis), high - low, strict=True):
            axis.set_major_locator(MaxNLocator(max(1, round(4 * extent / (high - low).max()))))
            axis.pane.set_visible(False)

    def _surface(self, nodes: Array, values: Array, colours: Any, marks: dict[str, Array]) -> Any:
        """One collection, so that its faces are sorted by depth together."""
        corners, shown = [], []
        for own in self.pieces:
            rgba = colours.to_rgba(self._of_pieces(values, own))
            for colour, marked in marks.items():
                rgba[self._of_pieces(marked.astype(float), own) > 0.5] = to_rgba(colour)
            fans = _fans(own.nodes) if self.mesh.dimension > 1 else [own.nodes[:, [0, -1]]]
            corners += [nodes[fan] for fan in fans]
            shown += [rgba] * len(fans)
        faces, rgba = np.concatenate(corners), np.concatenate(shown)
        if self.mesh.dimension == 1:
            return Line3DCollection(faces, colors=rgba, linewidth=3)
        rgba[:, :3] *= 1 - _SHADE * (1 - _facing(faces, self.azimuth))[:, None]
        return Poly3DCollection(faces, facecolors=rgba, edgecolors=rgba, linewidth=0.2)

    def _of_pieces(self, values: Array, pieces: Pieces) -> Array:
        return values[pieces.owners] if self.mesh.at == CELLS else values[pieces.nodes].mean(axis=1)


def _fans(polygons: Array) -> list[Array]:
    """Polygons as triangles."""
    return [polygons[:, [0, place, place + 1]] for place in range(1, polygons.shape[1] - 1)]


def _facing(triangles: Array, azimuth: float) -> Array:
    """From 0 for a face that is seen edge on to 1 for one that is seen square."""
    up, around = np.radians([_ELEVATION, azimuth])
    view = np.array([np.cos(up) * np.cos(around), np.cos(up) * np.sin(around), np.sin(up)])
    normals = np.cross(triangles[:, 1] - triangles[:, 0], triangles[:, 2] - triangles[:, 0])
    return np.asarray(np.abs(normals @ view) / (np.linalg.norm(normals, axis=1) + 1e-300))
