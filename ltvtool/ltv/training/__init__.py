"""Fitting an LTV model, checking it on an earlier date, and its baselines."""
