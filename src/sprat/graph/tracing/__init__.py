"""From a function in plain NumPy to a graph."""

from sprat.graph.tracing import arithmetic, arranging, products  # noqa: F401 (they register NumPy's functions)
