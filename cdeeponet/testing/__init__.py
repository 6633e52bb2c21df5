"""Exact checks of coverage, for your own scores and pipelines. Needs `hypothesis`."""

from cdeeponet.testing.coverage import check_guarantee, check_leave_one_out, check_score
from cdeeponet.testing.strategies import Case, alphas, cases

__all__ = ["Case", "alphas", "cases", "check_guarantee", "check_leave_one_out", "check_score"]
