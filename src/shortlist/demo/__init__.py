"""Generated data for `shortlist demo`."""
