"""Runs the tasks of `models.blocks` through files in the lake, on this machine or on Spark's executors."""
