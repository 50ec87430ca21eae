"""What the review, the gallery and the line share: the guard, the styles, the viewer, and saving."""
