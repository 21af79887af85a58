# Deploy with `serve deploy serving/serve.yaml`, on a cluster that has lithoflow installed and
# MLFLOW_TRACKING_URI set. docs/guides/serving.md describes the arguments.
proxy_location: HeadOnly
http_options:
  host: 127.0.0.1   # any other address requires LITHOFLOW_TOKEN in the cluster's environment
  port: 8000
logging_config:
  enable_access_log: false

applications:
  - name: lithoflow
    route_prefix: /
    import_path: lithoflow_serving.app:build
    args:
      cores: 2              # CPU cores per inference or solver replica
      most_replicas: 8      # maximum replica count of each inference deployment, quick and long
      gpus: 0               # GPUs per inference replica; may be a fraction, such as 0.25
      memory_gb: 4          # memory limit for one step of a prediction
      solver_memory_gb: 16  # memory limit for one solver job
      reserve: true         # false lets the replicas share CPU cores, as on a laptop
