"""Text files: decoding, and delimited formats such as CSV."""
