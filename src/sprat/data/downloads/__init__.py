"""The public data sets: downloading them, and their formats."""
