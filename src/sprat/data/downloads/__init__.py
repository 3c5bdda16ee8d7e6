"""The public data sets: fetching them, and their formats."""
