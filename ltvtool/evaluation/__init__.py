"""How wrong predictions were, for any family."""
