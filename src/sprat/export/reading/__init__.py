"""What the readers of PyTorch, ONNX and TFLite share: views of values, and the steps that make a model."""
