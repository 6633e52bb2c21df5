"""A solid blade that is heated within, and cooled at its surface."""

import numpy as np
from pydantic import Field

from cdeeponet import Array, Mesh, Names, OperatorData, Problem
from cdeeponet_plugins.problems.elements import finite_elements

_CELLS = np.array([15, 6, 4])
"""About how many cells lie along its span, its chord and its thickness."""


class Blade(Problem):
    """A twisted 3-D blade, a heat source on its nodes and its cooling, to its temperature."""

    refinement: float = Field(1.0, ge=0.5, le=10)
    """Multiplies the cells along each axis. The default gives about 600 nodes."""

    def draw(self, n: int, rng: np.random.Generator) -> OperatorData:
        cooling, meshes, temperatures = rng.uniform(0.5, 2.0, n), [], []
        for coefficient in cooling:
            nodes, tetrahedra = self._mesh(rng.spawn(1)[0])
            centre, width = rng.uniform((0.2, -0.2, -0.1), (1.0, 0.2, 0.1)), rng.uniform(0.2, 0.4)
            source = 5 + 20 * np.exp(-np.square((nodes - centre) / width).sum(axis=1))
            meshes.append(Mesh(nodes, tetrahedra, {"source": source}))
            temperatures.append(temperature(nodes, tetrahedra, source, coefficient))
        data = OperatorData({"cooling": cooling}, meshes, temperatures)
        data.names = Names(outputs="temperature", coords=("x", "y", "z"))
        return data

    def _mesh(self, rng: np.random.Generator) -> tuple[Array, Array]:
        """A box of its own numbers of cells, bent into shape, with its nodes in random order."""
        counts = np.ceil(self.refinement * _CELLS * rng.uniform(0.8, 1.1, 3)).astype(int)
        box = finite_elements().MeshTet.init_tensor(*(np.linspace(0, 1, n + 1) for n in counts))
        span, chord, depth = box.p[0], box.p[1] - 0.5, box.p[2] - 0.5

        def profile(size: float) -> Array:
            waves = np.arange(1, 4)
            return np.cos(np.pi * span[:, None] * waves) @ (rng.uniform(-size, size, 3) / waves)

        y = 0.5 * np.exp(profile(0.3)) * chord
        z = 0.2 * np.exp(profile(0.3)) * depth * (1 - rng.uniform(0, 2) * chord**2)
        twist, lean = rng.uniform(-0.6, 0.6) * span, rng.uniform(-0.15, 0.15, 2)
        nodes = np.column_stack(
            [
                rng.uniform(0.9, 1.3) * span,
                y * np.cos(twist) - z * np.sin(twist) + lean[0] * span**2,
                y * np.sin(twist) + z * np.cos(twist) + lean[1] * span**2,
            ]
        )
        order = rng.permutation(len(nodes))
        return nodes[order], np.argsort(order)[box.t.T]


def temperature(nodes: Array, tetrahedra: Array, source: Array, cooling: float) -> Array:
    """-Δu = source, with u = 0 at the root x = 0 and ∂u/∂n = -cooling · u on the other faces."""
    fem = finite_elements()
    mesh = fem.MeshTet(nodes.T.copy(), tetrahedra.T.copy())
    basis = fem.Basis(mesh, fem.ElementTetP1())
    conduction = fem.BilinearForm(lambda u, v, _: (u.grad * v.grad).sum(axis=0)).assemble(basis)
    mass = fem.BilinearForm(lambda u, v, _: u * v)
    matrix = conduction + cooling * mass.assemble(basis.boundary())
    root = np.flatnonzero(nodes[:, 0] == 0)
    return np.asarray(fem.solve(*fem.condense(matrix, mass.assemble(basis) @ source, D=root)))
