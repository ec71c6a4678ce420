"""Table work as functions from DataFrame to DataFrame, the same on every engine."""
