"""Every input that is not a log: users, costs, retention and summaries."""
