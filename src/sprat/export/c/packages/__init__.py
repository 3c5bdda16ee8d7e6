"""Libraries for build systems, each with an example that is made for the model."""
