"""Likelihoods, GLMs and boosted trees, each on its library."""
