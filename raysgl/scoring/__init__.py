"""A run's saved models, and judging new pictures with them. Nothing here imports Ray or MLflow."""
