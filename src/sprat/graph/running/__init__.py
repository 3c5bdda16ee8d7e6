"""Compiled graphs, and the arrays that go in and come out."""
