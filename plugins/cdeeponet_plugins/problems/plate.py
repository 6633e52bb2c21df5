"""A plate in tension, with holes."""

from typing import Any

import numpy as np
from pydantic import Field
from scipy.sparse import block_array
from scipy.sparse.linalg import splu

from cdeeponet import Array, Mesh, Names, OperatorData, Problem
from cdeeponet_plugins.problems.elements import finite_elements
from cdeeponet_plugins.problems.triangulation import draw_holes, triangulate

_POISSON = 0.3


class Plate(Problem):
    """A square plate with holes, and the load on it, to its von Mises stress."""

    holes: int = Field(3, ge=1, le=4)
    """Each plate has from one to so many."""
    spacing: float = Field(0.047, ge=0.002, le=0.1)
    """Of the nodes far from a hole. The default gives about 600 nodes."""

    def draw(self, n: int, rng: np.random.Generator) -> OperatorData:
        loads, meshes, stresses = rng.uniform(50, 150, n), [], []
        for load in loads:
            holes = draw_holes(int(rng.integers(1, self.holes + 1)), rng)
            nodes, triangles = triangulate(holes, self.spacing, rng.spawn(1)[0])
            meshes.append(Mesh(nodes, triangles))
            stresses.append(load * von_mises(nodes, triangles))
        data = OperatorData({"load": loads}, meshes, stresses)
        data.names = Names(outputs="stress", coords=("x", "y"), units={"stress": "MPa"})
        return data


def von_mises(nodes: Array, triangles: Array) -> Array:
    """At the nodes, in plane stress, when the left and right edges are pulled with a stress of 1.

    The elements are quadratic. Their stresses are averaged at each node.
    """
    fem = finite_elements()
    mesh = fem.MeshTri(nodes.T.copy(), triangles.T.copy(), sort_t=False)
    basis = fem.Basis(mesh, fem.ElementTriP2(), intorder=2)
    pulled = basis.boundary(mesh.facets_satisfying(lambda x: np.isin(x[0], (0, 1))))
    force = fem.LinearForm(lambda v, w: v * np.sign(w.x[0] - 0.5)).assemble(pulled)

    # Three pinned values stop it moving as a whole. The loads balance, so they bear nothing.
    left, right = (np.abs(nodes - corner).sum(axis=1).argmin() for corner in ((0, 0), (1, 0)))
    free = np.setdiff1d(np.arange(2 * basis.N), [left, basis.N + left, basis.N + right])
    matrix = _stiffness(basis)[free][:, free].tocsc()
    factor = splu(matrix, "MMD_AT_PLUS_A", diag_pivot_thresh=0, options={"SymmetricMode": True})
    displacement = np.zeros(2 * basis.N)
    displacement[free] = factor.solve(np.r_[force, np.zeros(basis.N)][free])

    corners = fem.Basis(mesh, basis.elem, quadrature=(np.eye(3)[1:], np.ones(3)))
    (ux, uy), (vx, vy) = (corners.interpolate(own).grad for own in displacement.reshape(2, -1))
    stresses = ux + _POISSON * vy, vy + _POISSON * ux, (1 - _POISSON) / 2 * (uy + vx)
    owners = mesh.t.T.ravel()
    xx, yy, xy = (np.bincount(owners, own.ravel()) / np.bincount(owners) for own in stresses)
    return np.sqrt(xx**2 - xx * yy + yy**2 + 3 * xy**2)


def _stiffness(basis: Any) -> Any:
    """For the displacements along x and then along y, with E / (1 - ν²) = 1."""

    def product(of_test: int, of_trial: int) -> Any:
        form = finite_elements().BilinearForm(lambda u, v, _: v.grad[of_test] * u.grad[of_trial])
        return form.assemble(basis)

    xx, xy, yy, shear = product(0, 0), product(0, 1), product(1, 1), (1 - _POISSON) / 2
    coupling = _POISSON * xy + shear * xy.T
    return block_array([[xx + shear * yy, coupling], [coupling.T, yy + shear * xx]], format="csr")
