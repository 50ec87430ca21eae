"""Where work runs. This is the only package that imports Ray."""
