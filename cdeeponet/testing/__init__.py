"""Checks for your own plugins and pipelines. Needs `hypothesis`, from the `testing` extra."""

from importlib.util import find_spec

if find_spec("hypothesis") is None:
    raise ImportError("cdeeponet.testing needs the 'testing' extra: pip install hypothesis")

from cdeeponet.testing.conformance import check_head, check_problem
from cdeeponet.testing.coverage import check_guarantee, check_leave_one_out, check_score
from cdeeponet.testing.model_checks import check_model
from cdeeponet.testing.pipelines import check_pipeline, check_pipelines
from cdeeponet.testing.populations import Pipeline
from cdeeponet.testing.strategies import Case, alphas, cases

__all__ = [
    "Case",
    "Pipeline",
    "alphas",
    "cases",
    "check_guarantee",
    "check_head",
    "check_leave_one_out",
    "check_model",
    "check_pipeline",
    "check_pipelines",
    "check_problem",
    "check_score",
]
