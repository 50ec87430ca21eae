train: images
val: images
names: ['apple', 'leaf', 'sky']
