"""What the built-in models and heads are made of, for plugins that need the same.

A simple plugin needs none of it. Importing it loads torch.
"""

from cdeeponet.conformal.allotment import FEW_RUNS
from cdeeponet.data.evolution import DRIVING, STATE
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
from cdeeponet.operators.interval_score import interval_score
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
    "STATE",
    "Answer",
    "Budget",
    "FourierFeatures",
    "Frozen",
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
    "Solvable",
    "TensorOperator",
    "TrainedNetwork",
    "Validated",
    "as_real",
    "choose_device",
    "fit_model",
    "frequencies",
    "interval_score",
    "perceptron",
    "principal_components",
    "project",
    "seconds_of",
    "seeded",
    "start_training",
]
