"""Files: whole or absent, on a disk or at an fsspec URL."""
