"""A function per command: read, fit, evaluate, hand to a page."""
