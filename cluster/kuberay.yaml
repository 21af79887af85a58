# A GPU cluster for KubeRay 1.6 or later. See docs/guides/clusters.md.
# It has not run on Kubernetes. Replace every CHANGE-ME.
apiVersion: v1
kind: ConfigMap
metadata:
  name: lithoflow
data:
  LITHOFLOW_STORAGE: s3://CHANGE-ME/lithoflow
  MLFLOW_TRACKING_URI: https://CHANGE-ME
  LITHOFLOW_NODES: "16:15:0:40,64:16:1:90"   # the worker groups below, as COUNT:CPUS:GPUS:GB
---
apiVersion: ray.io/v1
kind: RayCluster
metadata:
  name: lithoflow
spec:
  rayVersion: "2.61.0"
  authOptions:
    mode: token   # KubeRay stores the token in the secret `lithoflow`
  enableInTreeAutoscaling: true
  autoscalerOptions:
    version: v2
    idleTimeoutSeconds: 300
  headGroupSpec:
    serviceType: ClusterIP
    rayStartParams: {num-cpus: "0"}   # the head runs job drivers only, and no tasks
    template:
      spec:
        restartPolicy: Never
        containers:
          - &node
            name: ray
            image: CHANGE-ME/lithoflow   # built from cluster/Dockerfile
            envFrom:
              - configMapRef: {name: lithoflow}
              - secretRef: {name: lithoflow-credentials, optional: true}
            resources:
              limits: {cpu: "8", memory: 32Gi}
  workerGroupSpecs:
    - groupName: cpu
      replicas: 0
      minReplicas: 0
      maxReplicas: 16
      rayStartParams: {}
      template:
        spec:
          restartPolicy: Never
          nodeSelector: &spot
            karpenter.sh/capacity-type: spot   # or your provider's label for spot nodes
          containers:
            - <<: *node
              resources:
                limits: {cpu: "15", memory: 56Gi}
    - groupName: gpu
      replicas: 0
      minReplicas: 0
      maxReplicas: 64
      rayStartParams: {}
      template:
        spec:
          restartPolicy: Never
          nodeSelector: *spot
          tolerations:
            - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
          containers:
            - <<: *node
              resources:
                limits: {cpu: "16", memory: 128Gi, nvidia.com/gpu: 1}
