"""Cells as people write them, to dates, numbers and labels."""
