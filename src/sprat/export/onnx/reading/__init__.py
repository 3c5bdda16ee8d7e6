"""Reading an ONNX file."""
