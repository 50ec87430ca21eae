# The ADAE paper's experiment, for `search`: STL-10 with VGG-16.
# The driver downloads the dataset, so every node must see cache-dir.
data: stl10
preset: paper
cache-dir: /shared/cache
experiment: paper
