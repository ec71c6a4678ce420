"""Business rules about what may be on a list."""
