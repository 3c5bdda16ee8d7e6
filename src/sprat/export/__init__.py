"""Ways out of Sprat: C for microcontrollers, ONNX and PyTorch."""
