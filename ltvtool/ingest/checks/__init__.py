"""Step 4: what only the whole log can settle, such as its as-of day."""
