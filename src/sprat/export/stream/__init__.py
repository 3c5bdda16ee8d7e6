"""A model on a signal that never ends: its settings, its steps, and running them from Python."""
