"""The stages of a run as plain functions over a `Workspace`. The Dagster assets are thin wrappers of these."""
