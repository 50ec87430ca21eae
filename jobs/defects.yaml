# For `search`. Every node must see the data: a folder of products, each with train/good and perhaps test/.
data: /shared/products
task: defects
false-alarms: 0.02
cache-dir: /shared/cache
experiment: defects
