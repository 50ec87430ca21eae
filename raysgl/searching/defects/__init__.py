"""`search --task defects`: from good pictures of a product to a detector that shows where a new one is wrong."""
