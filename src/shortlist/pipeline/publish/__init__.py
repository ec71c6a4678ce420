"""Making, checking, publishing and rolling back lists."""
