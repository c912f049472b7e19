"""Every option, declared once. Nothing here imports polars, so that `--help` is quick."""
