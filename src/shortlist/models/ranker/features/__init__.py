"""The features that describe a candidate to the ranker's trees."""
