"""Plots, and report.html."""
