"""`raysgl review`: the page's server."""
