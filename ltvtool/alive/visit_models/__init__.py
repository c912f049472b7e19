"""Buy-till-you-die models of how users visit and leave. Each is only its mathematics."""
