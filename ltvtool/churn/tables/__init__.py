"""Churn from a ready-made table with a row per customer."""
