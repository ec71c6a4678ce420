"""Models that predict ratings, and the content model."""
