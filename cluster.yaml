# A GPU cluster on AWS for `ray up cluster.yaml`. See docs/guides/clusters.md.
# It is validated against Ray's schema, and has not run on a cloud. Replace every CHANGE-ME.
cluster_name: lithoflow
max_workers: 24
idle_timeout_minutes: 5

# `ray up` copies this machine's token to every node, and generates one if none exists.
auth_mode: token

provider:
  type: aws
  region: us-west-2
  cache_stopped_nodes: false   # a spot instance cannot be stopped

auth:
  ssh_user: ubuntu

docker:
  image: CHANGE-ME/lithoflow   # built from cluster/Dockerfile
  container_name: lithoflow
  run_options:
    - --ulimit nofile=65536:65536
    - --env LITHOFLOW_STORAGE=s3://CHANGE-ME/lithoflow
    - --env MLFLOW_TRACKING_URI=https://CHANGE-ME
    - --env LITHOFLOW_NODES=16:16:0:44,8:192:8:1400   # the worker groups below, as COUNT:CPUS:GPUS:GB

head_node_type: head
available_node_types:
  head:   # runs job drivers only, and no tasks
    resources: {CPU: 0}
    node_config:
      <<: &machine
        ImageId: ami-CHANGE-ME   # with Docker, and an NVIDIA driver for CUDA 13
        IamInstanceProfile: {Name: CHANGE-ME}   # needs bucket access; the head also launches instances
        BlockDeviceMappings:
          - {DeviceName: /dev/sda1, Ebs: {VolumeSize: 300, VolumeType: gp3}}
      InstanceType: m7i.2xlarge
  cpu:
    min_workers: 0
    max_workers: 16
    resources: {CPU: 16}
    node_config:
      <<: *machine
      InstanceType: m7i.4xlarge
      InstanceMarketOptions: {MarketType: spot}
  gpu:
    min_workers: 0
    max_workers: 8
    resources: {CPU: 192, GPU: 8}
    node_config:
      <<: *machine
      InstanceType: p5.48xlarge
      InstanceMarketOptions: {MarketType: spot}

# The image contains all dependencies, so the nodes need no setup.
cluster_synced_files: []
setup_commands: []
head_setup_commands: []

# The dashboard listens on loopback. `ray dashboard cluster.yaml` forwards its port.
head_start_ray_commands:
  - ray stop
  - >-
    ray start --head --port=6379 --dashboard-host=127.0.0.1 --disable-usage-stats
    --autoscaling-config=~/ray_bootstrap_config.yaml
worker_start_ray_commands:
  - ray stop
  - ray start --address=$RAY_HEAD_IP:6379
