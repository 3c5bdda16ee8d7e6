"""From a graph to a program of kernel calls."""
