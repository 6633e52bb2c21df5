"""For meshes whose nodes move: the usual models, on one reference mesh."""

from dataclasses import replace

import numpy as np

import cdeeponet as cd
from cdeeponet import toolkit


class Reference(cd.OperatorModel):
    """A closed form on one mesh, with the displacement as an input: best where only nodes move."""

    validates_itself = True
    reads_meshes = True

    candidates: tuple[str, ...] = ("kernel", "gp")
    """The models among which `auto` chooses there."""

    def suits(self, data: cd.OperatorData) -> bool:
        meshes = data.domain.meshes
        return bool(meshes and meshes.shared_cells) and not data.masked

    def fit(self, data: cd.OperatorData, context: cd.Context) -> toolkit.Validated:
        reference = toolkit.ReferenceMesh.of(data)
        inner = cd.resolve(cd.OperatorModel, "auto", candidates=self.candidates)
        fit = toolkit.fit_model(inner, reference.data(data), context)
        order = np.argsort(data.places)
        held_rows = order[np.searchsorted(data.places, fit.held_out.places, sorter=order)]
        operator = fit.operator.with_origin(replace(fit.operator.own_origin, notes={}))
        notes = {"On the reference mesh": fit.operator.own_origin.notes["Chosen"]}
        operator = toolkit.OnReferenceMesh(reference, operator).with_notes(notes)
        return toolkit.Validated(operator, data.block(held_rows), fit.prediction)
