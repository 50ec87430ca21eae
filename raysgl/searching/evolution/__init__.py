"""The search: NSGA-II over an autoencoder's settings, its front, and the front's knee."""
