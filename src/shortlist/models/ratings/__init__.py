"""Models that predict ratings."""

MODELS: dict[str, str] = {}
