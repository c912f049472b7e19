"""P(alive): who has not left, and how often they will come."""
