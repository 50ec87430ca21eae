# A Ray cluster on your own GPU machines, over SSH. Put in their private addresses and your user, then, from the
# repository's root:
#   ray up cluster/machines.yaml
#   ray dashboard cluster/machines.yaml    # tunnels the job port to 127.0.0.1:8265
cluster_name: raysgl
auth_mode: token  # `ray up` copies your token to every node

provider:
  type: local
  head_ip: HEAD_ADDRESS
  worker_ips: [WORKER_ADDRESS_1, WORKER_ADDRESS_2]
auth:
  ssh_user: YOUR_USER
min_workers: 2
max_workers: 2

file_mounts:
  ~/raysgl: .
rsync_exclude: ["**/.git", "**/.git/**"]
rsync_filter: [.gitignore]
setup_commands:
  - test -d ~/raysgl-venv || python3 -m venv ~/raysgl-venv
  - ~/raysgl-venv/bin/pip install --quiet "$HOME/raysgl[s3]"
  - grep -q raysgl-venv ~/.bashrc || echo 'export PATH=~/raysgl-venv/bin:$PATH' >> ~/.bashrc

head_start_ray_commands:
  - ray stop
  - ray start --head --port 6379 --dashboard-host 127.0.0.1 --disable-usage-stats --autoscaling-config ~/ray_bootstrap_config.yaml
worker_start_ray_commands:
  - ray stop
  - ray start --address $RAY_HEAD_IP:6379 --disable-usage-stats
