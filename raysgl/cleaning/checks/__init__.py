"""One file for each family of findings, and the one table that lists them."""
