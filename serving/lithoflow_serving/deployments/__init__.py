"""The Ray Serve deployments: the gateway, the inference replicas and the solver."""
