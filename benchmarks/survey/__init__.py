"""Shortlist alone, by size and shape of data, to find what is slow: `python -m benchmarks.survey`."""
