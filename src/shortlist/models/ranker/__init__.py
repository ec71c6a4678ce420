"""The two-stage ranker: simpler models retrieve candidates, and boosted trees order them."""
