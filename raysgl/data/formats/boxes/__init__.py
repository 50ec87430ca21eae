"""Object-detection datasets. Each form's module has `load`, and `rewritten`, which gives the files that change."""
