"""Checks that compare a new file with what is loaded already."""
