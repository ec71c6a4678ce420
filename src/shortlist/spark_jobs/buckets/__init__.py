"""Runs the tasks of `models.buckets` as Spark jobs, with their results in Arrow."""
