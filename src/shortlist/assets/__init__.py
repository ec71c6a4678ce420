"""Dagster assets and checks, one module per stage. The work itself is in `shortlist.pipeline`."""
