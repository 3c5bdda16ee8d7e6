"""From a function in plain NumPy to a graph. Importing these modules registers NumPy's functions."""

from sprat.graph.tracing import arithmetic, arranging, indexing, products, reductions  # noqa: F401
