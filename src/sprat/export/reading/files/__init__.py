"""What ONNX and TFLite share: their operators on tensors and constants, and the walk over a file."""
