"""Recommenders for merchants and shops, from customers in common and customers' histograms."""
