"""Training and inference for neural networks."""
