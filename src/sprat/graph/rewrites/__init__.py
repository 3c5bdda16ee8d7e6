"""Graphs that compute the same, but sooner or more exactly."""
