# Trains on a Ray cluster that KubeRay starts for this job. See ../clusters.md.
apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: hyprl-wildfire
spec:
  # With --resume, a job that is started again goes on from its newest checkpoint.
  entrypoint: >-
    hyprl train wildfire --set size=16 --address auto --runners 4
    --out /shared/wildfire-16 --resume
  backoffLimit: 2
  shutdownAfterJobFinishes: true
  rayClusterSpec:
    headGroupSpec:
      rayStartParams: {}
      template:
        spec: &pod
          containers:
            - name: ray
              image: your-image-with-hyprl # with hyprl[train] and ray[default] installed
              resources:
                limits: { cpu: "2", memory: 4Gi }
              volumeMounts:
                - { name: shared, mountPath: /shared }
          volumes:
            - name: shared
              persistentVolumeClaim: { claimName: hyprl-runs } # ReadWriteMany
    workerGroupSpecs:
      - groupName: runners
        replicas: 2
        minReplicas: 2
        maxReplicas: 2
        rayStartParams: {}
        template:
          spec: *pod
