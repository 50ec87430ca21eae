"""Files that mark a folder as raysgl's own, so that it is never read as part of DATA."""

RUN_TAG = "raysgl-run.json"
QUARANTINE_TAG = ".raysgl-quarantine"  # it holds the run's id
CACHE_TAG = "CACHEDIR.TAG"
