"""The stacked trainer of sparse-group-lasso autoencoders, and its two engines."""
