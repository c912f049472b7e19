"""Subscriptions, from a table that lists them or from a log of their charges."""
