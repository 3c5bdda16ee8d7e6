"""Each module offers `variants(workload, x, y)`: named functions that train for some epochs."""
