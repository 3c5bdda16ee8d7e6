"""From files and frames to columns of numbers, times and text."""
