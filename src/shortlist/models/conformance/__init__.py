"""The checks that every model must pass, whether it is built in or your own."""

from shortlist.models.conformance.suite import CheckResult, check_model

__all__ = ["CheckResult", "check_model"]
