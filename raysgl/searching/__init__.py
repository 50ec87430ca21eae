"""`raysgl search` and `evaluate`: evolve an autoencoder's settings, then train and test detectors."""
