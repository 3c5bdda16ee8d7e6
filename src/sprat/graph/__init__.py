"""A model as data: traced from formulas, rewritten, lowered to kernels with its gradients, and run."""
