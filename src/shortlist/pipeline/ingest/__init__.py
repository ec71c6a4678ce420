"""Loading files exactly once: read them into `raw_interactions`, validate them, and commit their good rows."""
