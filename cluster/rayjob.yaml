# One search on Kubernetes, with KubeRay 1.6 or later. GPU workers scale from none to eight, and back.
# It needs the image of cluster/Dockerfile, and a ReadWriteMany claim named raysgl-shared.
# The MLflow server must have mlflow:5000 in MLFLOW_SERVER_ALLOWED_HOSTS, as mlflow/compose.yaml does.
apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: raysgl-paper
spec:
  entrypoint: >-
    python -m raysgl search --config /opt/raysgl/jobs/paper.yaml --gpus 8
    --out /shared/runs/paper --tracking-uri http://mlflow:5000
  backoffLimit: 2  # a retry resumes the run
  shutdownAfterJobFinishes: true
  ttlSecondsAfterFinished: 300
  rayClusterSpec:
    rayVersion: "2.61.0"
    authOptions:
      mode: token
    enableInTreeAutoscaling: true
    autoscalerOptions:
      idleTimeoutSeconds: 60
    headGroupSpec:
      serviceType: ClusterIP
      rayStartParams:
        num-cpus: "0"  # the driver has the head to itself
      template:
        spec:
          securityContext: &security {fsGroup: 1000}  # the image's user, who must write to the claim
          containers:
            - name: head
              image: &image raysgl:0.1.0
              resources:
                requests: {cpu: "2", memory: 8Gi}
                limits: {cpu: "2", memory: 8Gi}
              volumeMounts: &mounts
                - {name: shared, mountPath: /shared}
          volumes: &volumes
            - name: shared
              persistentVolumeClaim: {claimName: raysgl-shared}
    workerGroupSpecs:
      - groupName: gpu
        replicas: 0
        minReplicas: 0
        maxReplicas: 8
        rayStartParams: {}
        template:
          spec:
            securityContext: *security
            containers:
              - name: worker
                image: *image
                resources:
                  requests: {cpu: "8", memory: 24Gi, nvidia.com/gpu: "1"}
                  limits: {cpu: "8", memory: 24Gi, nvidia.com/gpu: "1"}
                volumeMounts: *mounts
            tolerations:
              - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
            volumes: *volumes
