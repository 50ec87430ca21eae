"""`raysgl clean` and what follows it: checks give findings, decisions give actions, and actions touch files."""
