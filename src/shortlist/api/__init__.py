"""The Python API. `shortlist` itself exports its names, and the commands are thin wrappers of it."""
