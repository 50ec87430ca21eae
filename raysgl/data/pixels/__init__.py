"""From a file's bytes to an 8-bit picture, and what is measured of it."""
