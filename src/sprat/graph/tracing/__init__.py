"""From a function in plain NumPy to a graph."""

from sprat.graph.tracing import arithmetic, arranging, products, reductions  # noqa: F401 (they register NumPy's functions)
