"""A model of the geometry itself, for runs that each have their own mesh."""

import numpy as np
import torch
from pydantic import PositiveInt
from torch import Tensor, nn

import cdeeponet as cd
from cdeeponet import toolkit
from cdeeponet_plugins.models.mesh_features import MeshFeatures
from cdeeponet_plugins.models.mesh_network import MeshNetwork
from cdeeponet_plugins.models.sizing import with_training

_MESHES_STUDIED, _POINTS_STUDIED = 48, 256
_FAINT = 3e-3
"""Directions among the features with less variance than this are not brought up to the others'."""
_MOST_PARAMETERS = 32
"""Longer inputs enter by their principal components."""
_FARTHEST = 30
"""In deviations of a feature."""
_WAVES_IN_TIME = 6


class MeshModel(cd.OperatorModel):
    """A network on what each point sees of the boundary and the fields: for meshes of any shape."""

    reads_meshes = True

    width: PositiveInt = 64
    depth: PositiveInt = 4
    symmetries: bool = True
    """Whether to train on those mirror images of the shapes that hold on held-out runs."""
    training: cd.Training = cd.Training(
        steps=3000, batch_size=128, points=16, rate=1.2e-2, weight_decay=0.08, held_out=0.05
    )

    def suits(self, data: cd.OperatorData) -> bool:
        return data.domain.meshes is not None

    def sized_for(self, data: cd.OperatorData) -> "MeshModel":
        if not self.suits(data):
            raise cd.SettingsError(
                "The mesh model needs a mesh for each run. Where all runs share their points, use "
                "model='auto'."
            )
        has_few_runs = len(data) < self.training.batch_size
        return with_training(self, points=32) if has_few_runs else self

    def study(self, train: cd.Batch) -> cd.Facts:
        assert train.points.places and train.targets is not None
        meshes, rng = train.points.places.meshes, np.random.default_rng(0)
        features = MeshFeatures.of(meshes)
        some = [meshes[row] for row in rng.permutation(len(meshes))[:_MESHES_STUDIED]]
        sample = [features(own, rng.integers(len(own), size=_POINTS_STUDIED)) for own in some]
        facts = features.facts() | _whitening(torch.cat(sample).double(), features.signs(some[0]))
        if train.points.distinct.shape[1] > meshes[0].shape[1]:
            of_time = torch.ones(len(features.axes), _of_times(torch.zeros(1)).shape[1])
            facts |= {"signs": torch.cat([facts["signs"], of_time], dim=1)}
        if train.inputs.shape[1] > _MOST_PARAMETERS:
            facts |= toolkit.principal_components(train.inputs, 1e-8, 2 * _MOST_PARAMETERS)
        low, high = train.targets.flatten(0, 1).aminmax(dim=0)
        limit = (2 * train.targets.abs().max()).clamp_min(4)
        return facts | {"varies": (high - low > 1e-9).float(), "limit": limit}

    def encode(self, facts: cd.Facts, inputs: Tensor) -> Tensor:
        if "directions" in facts:
            inputs = toolkit.project(facts, inputs) * facts["deviations"] / facts["deviations"][0]
        return inputs.clamp(-_FARTHEST, _FARTHEST)

    def encode_points(self, facts: cd.Facts, points: cd.Points) -> Tensor:
        assert points.places is not None
        features, found = MeshFeatures.from_facts(facts), []
        for mesh, chosen in points.places:
            once, again = np.unique(chosen, return_inverse=True)  # a point recurs at every time
            white = features(mesh, once).sub_(facts["feature_mean"]) @ facts["whitening"]
            white.clamp_(-_FARTHEST, _FARTHEST)
            found.append(white if np.array_equal(once, chosen) else white[again])
        rows = torch.cat(found) if len(found) > 1 else found[0]
        if points.distinct.shape[1] == mesh.shape[1]:
            return rows
        return torch.cat([rows, _of_times(points.distinct[:, 0].float())], dim=1)

    def build(self, example: cd.Batch, facts: cd.Facts, slots: int) -> nn.Module:
        return MeshNetwork(example, facts, slots, self.width, self.depth, self.symmetries)


def _whitening(sample: Tensor, signs: Tensor) -> cd.Facts:
    """To uncorrelated features. Only those that reflections treat alike are mixed, and only those
    that none changes lose their mean, so that a reflection still just changes signs."""
    mean = sample.mean(0) * (signs > 0).all(dim=0)
    sizes = (sample - mean).square().mean(0).sqrt()
    varies = sizes > 1e-5 * sample.square().mean(0).sqrt() + 1e-30
    scaled = (sample - mean) * (scale := (1 / sizes).where(varies, 0))
    columns, kinds = [], []
    for kind in signs.unique(dim=1).T:
        own = (kind == signs.T).all(dim=1)
        variances, directions = torch.linalg.eigh(scaled[:, own].T @ scaled[:, own] / len(scaled))
        kept = variances > _FAINT / 30
        columns.append(sample.new_zeros(len(own), int(kept.sum())))
        columns[-1][own] = directions[:, kept] / (variances[kept] + _FAINT).sqrt()
        kinds.append(kind[:, None].expand(-1, int(kept.sum())))
    return {
        "feature_mean": mean.float(),
        "whitening": (scale[:, None] * torch.cat(columns, dim=1)).float(),
        "signs": torch.cat(kinds, dim=1),
    }


def _of_times(times: Tensor) -> Tensor:
    """Features of times from 0 to 1, with more detail at the start, where runs change fastest."""
    waves = torch.arange(1, _WAVES_IN_TIME + 1)
    cosines = (torch.pi * times[:, None] * waves).cos() / waves.sqrt()
    return torch.cat([2 * cosines, (times[:, None].clamp_min(0) + 0.01).log() + 1], dim=1)
