"""From a model's graph to a PyTorch module."""
