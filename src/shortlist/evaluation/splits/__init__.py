"""Splits of events into training, validation and test parts."""
