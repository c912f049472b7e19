"""What only the whole log can settle: its span before the reduction, and its outages after."""
