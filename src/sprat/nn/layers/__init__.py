"""The built-in layers, one family a file."""
