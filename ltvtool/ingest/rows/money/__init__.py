"""Which columns hold money, what became of it, and how much each row is worth."""
