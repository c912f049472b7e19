"""The store: typed rows kept on disk, so that a nightly run reads only new files."""
