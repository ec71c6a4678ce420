"""Hyperparameter search, on a grid or with Optuna."""
