"""The operations, one family a file. Each has one shape rule, and one lowering with its gradient."""
