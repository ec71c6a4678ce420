"""Bottom-up k-anonymity over customers' attributes."""

from shortlist.pipeline.privacy.k_anonymity.grouping import Grouping, TooFewCustomers, group_customers, traits

__all__ = ["Grouping", "TooFewCustomers", "group_customers", "traits"]
