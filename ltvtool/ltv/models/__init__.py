"""What an LTV model file holds, in each format, and how it scores a table."""
