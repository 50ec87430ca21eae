"""The findings about boxes, from the labels alone."""
