"""Metrics of top-N lists and of predicted ratings."""
