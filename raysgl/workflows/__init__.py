"""One module for each command, which reads top to bottom as its stages. `api` makes them plain functions."""
