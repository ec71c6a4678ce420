"""Shortlist beside its peers: `python -m benchmarks`. The method is in docs/benchmarks.md."""
