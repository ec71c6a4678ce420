"""From trusted tables to what models learn from."""
