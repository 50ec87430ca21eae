"""The numerics of `misfiled` and `off-topic`: from labelled rows to the odds that each does not belong."""
