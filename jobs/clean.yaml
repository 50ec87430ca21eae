# For `clean`. Every node must see the data: a shared folder, or a URL such as s3://bucket/photos.
data: /shared/photos
backbone: dinov2-small
cache-dir: /shared/cache
experiment: cleaning
