"""Dagster definitions, jobs, sensors and schedules, and the servers that show them."""
