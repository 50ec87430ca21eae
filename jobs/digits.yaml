# A quick search with nothing to download.
data: digits
population: 20
generations: 4
experiment: digits
