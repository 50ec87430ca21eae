"""A run's saved models, and judging new images with them. Nothing here imports Ray or MLflow."""
