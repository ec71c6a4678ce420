"""Great Expectations suites and their Data Docs. The library is imported only when a suite runs."""
