"""Models that make lists from who chose what, and the two-stage ranker over them."""

MODELS: dict[str, str] = {}
