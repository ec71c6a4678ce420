"""Numerical routines that several models share, compiled with Numba."""
