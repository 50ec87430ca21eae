# For `serve`, as docs/line.md shows. The job's driver listens, and the cluster's actors judge.
# Keep LINE on a disk of the driver's node: SQLite is not safe on a network drive.
address: auto
watch: /shared/inbox
room: 20
