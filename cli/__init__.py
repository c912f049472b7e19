"""The command line: it parses flags, calls a job and prints its Result. Start at `main.py`."""
