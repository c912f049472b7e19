"""From forecasts to decisions: fees, discounting, ROAS, payback, bids and DAU, for every family."""
