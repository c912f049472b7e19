"""Files to Activity. Only this package sees raw events or a user's own column names."""
