"""Every input that is not a log: users, costs, cohorts, summaries, subscriptions and the like."""
