"""The data loader: which samples it takes, and how they become batches."""
