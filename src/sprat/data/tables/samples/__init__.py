"""From columns to samples, and their splits."""
