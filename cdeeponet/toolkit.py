"""What the built-in models and heads and the questions are made of, for plugins that need the same.

A simple plugin needs none of it. Importing it loads torch.
"""

from cdeeponet.conformal.allotment import FEW_RUNS, Allotment
from cdeeponet.conformal.functionals import Functional
from cdeeponet.data.evolution import DRIVING, STATE
from cdeeponet.data.labels import FINISHED_ONLY, TRAINS_ONLY
from cdeeponet.data.matching import Finder
from cdeeponet.data.schema import Schema
from cdeeponet.data.tensors import like
from cdeeponet.errors import unknown
from cdeeponet.interfaces.context import Budget, NetworkOptions
from cdeeponet.interfaces.model import Validated
from cdeeponet.networks.layers import (
    FourierFeatures,
    frequencies,
    perceptron,
    principal_components,
    project,
)
from cdeeponet.networks.network import Network
from cdeeponet.networks.network_operator import NetworkOperator
from cdeeponet.networks.normaliser import Normaliser
from cdeeponet.networks.tensor_operator import Answer, TensorOperator
from cdeeponet.networks.torch_state import choose_device, seeded
from cdeeponet.networks.weights import as_real
from cdeeponet.one_step import held_out
from cdeeponet.operators.interval_score import interval_score
from cdeeponet.operators.operator import Tensors
from cdeeponet.operators.origin import Origin
from cdeeponet.operators.reference import OnReferenceMesh, ReferenceMesh
from cdeeponet.operators.solvable import Regression, Solvable
from cdeeponet.training.frozen import Frozen
from cdeeponet.training.gradient import NetworkTraining, TrainedNetwork
from cdeeponet.training.job import Job
from cdeeponet.training.routes import fit_model, start_training
from cdeeponet.training.schedule import Schedule
from cdeeponet.training.speed import seconds_of

__all__ = [
    "DRIVING",
    "FEW_RUNS",
    "FINISHED_ONLY",
    "STATE",
    "TRAINS_ONLY",
    "Allotment",
    "Answer",
    "Budget",
    "Finder",
    "FourierFeatures",
    "Frozen",
    "Functional",
    "Job",
    "Network",
    "NetworkOperator",
    "NetworkOptions",
    "NetworkTraining",
    "Normaliser",
    "OnReferenceMesh",
    "Origin",
    "ReferenceMesh",
    "Regression",
    "Schedule",
    "Schema",
    "Solvable",
    "TensorOperator",
    "Tensors",
    "TrainedNetwork",
    "Validated",
    "as_real",
    "choose_device",
    "fit_model",
    "frequencies",
    "held_out",
    "interval_score",
    "like",
    "perceptron",
    "principal_components",
    "project",
    "seconds_of",
    "seeded",
    "start_training",
    "unknown",
]
