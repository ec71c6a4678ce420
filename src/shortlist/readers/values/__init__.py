"""Parsing cells as ids, numbers and times."""
