"""Where a home's state is kept: its folder, the Delta lake, S3 and PostgreSQL."""
