"""Reporting on a home and its published lists."""
