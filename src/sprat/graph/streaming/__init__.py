"""A graph on a window that slides along an endless signal."""
