"""Arithmetic on single numbers and rows, with its gradient, as one kernel."""
