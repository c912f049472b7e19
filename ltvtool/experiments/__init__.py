"""A/B tests: who was in which arm, what each user did from then on, and how the arms differ."""
