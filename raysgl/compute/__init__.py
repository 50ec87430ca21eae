"""Where work runs: Ray actors or threads, their devices, and progress."""
