"""Find the files, and stream each as batches under its own column names."""
