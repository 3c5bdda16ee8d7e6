"""A model in 8 bits."""
