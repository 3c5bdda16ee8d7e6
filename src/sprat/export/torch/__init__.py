"""Models to and from PyTorch."""
