"""Reading a TFLite file."""
