"""Step 1: find the files, and stream each as batches under its own column names."""
