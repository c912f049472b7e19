"""From Activity to the tables that models learn from."""
