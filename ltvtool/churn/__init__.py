"""Churn: who will leave soon, why, and what is at risk."""
