"""Split the typed rows by user, and sum each range of users into a Shard."""
