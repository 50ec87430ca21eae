"""The search for the penalty: NSGA-II over (log λ, μ), its front, and the front's knee."""
