"""From a PyTorch module to a model, by running it once and recording its calls."""
