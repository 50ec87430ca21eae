"""Judged pictures on a page, with their maps and a threshold to drag: a search's report, and `score --report`."""
