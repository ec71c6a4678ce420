"""Rating models that average over similar users or items."""
