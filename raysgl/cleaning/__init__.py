"""Finding the outliers in unlabelled categories, and moving them aside."""
