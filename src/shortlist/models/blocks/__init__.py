"""Data in blocks of users, and work on it one block at a time.

Small data is a single block in memory. Large data is many blocks in files, worked on here or by Spark's executors.
The same code serves both. What is kept whole grows with the users and the items, and never with the events.
"""
