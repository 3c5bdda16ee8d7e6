"""Finding the best model within a chip's flash and RAM."""

from sprat.tasks.search.study import Search, Trial, search

__all__ = ["Search", "Trial", "search"]
