"""Which rows of several files are the same events: one rule, for direct reading and the store."""
