"""Great Expectations suites. They return plain reports, and import the library only when run."""
