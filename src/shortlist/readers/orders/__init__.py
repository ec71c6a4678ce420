"""Orders of several lines: cells that only an order's first line has, and separate files of orders."""
