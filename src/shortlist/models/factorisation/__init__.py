"""Matrix factorisation models: ALS and SGD."""
