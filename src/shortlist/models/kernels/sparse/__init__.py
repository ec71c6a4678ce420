"""Routines on sparse rows."""
