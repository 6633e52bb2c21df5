"""Questions that a calibrated surrogate can answer. This package uses only the public API."""

from cdeeponet.questions.explanation import Explanation, explain
from cdeeponet.questions.failure import FailureProbability, failure_probability
from cdeeponet.questions.sobol import Sensitivity, sensitivity
from cdeeponet.questions.suggestion import Suggestion, suggest

__all__ = [
    "Explanation",
    "FailureProbability",
    "Sensitivity",
    "Suggestion",
    "explain",
    "failure_probability",
    "sensitivity",
    "suggest",
]
