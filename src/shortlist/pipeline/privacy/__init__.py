"""Anonymisation and erasure."""
