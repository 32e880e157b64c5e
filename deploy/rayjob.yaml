# Trains the example network on three workers, and then removes the cluster. It needs the KubeRay operator, and the
# image that the Dockerfile makes, under a name that the cluster can pull.
#
#     kubectl apply -f deploy/rayjob.yaml
#     kubectl logs -f job/marlin
apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: marlin
spec:
  entrypoint: marlinc run /examples/dnn.marlin --cluster auto --split 3
  shutdownAfterJobFinishes: true
  rayClusterSpec:
    rayVersion: "2.61.0"
    authOptions:
      mode: token
    headGroupSpec:
      # The head runs the driver, and holds no blocks.
      rayStartParams:
        num-cpus: "0"
      template:
        spec:
          containers:
            - name: head
              image: marlin:latest
              imagePullPolicy: IfNotPresent
              resources:
                limits: { cpu: "2", memory: 8Gi }
    workerGroupSpecs:
      - groupName: nodes
        # A run uses the workers that are there when it starts.
        replicas: 3
        minReplicas: 3
        maxReplicas: 3
        # Marlin keeps nothing in Ray's object store, which would otherwise take 30% of the memory.
        rayStartParams:
          object-store-memory: "100000000"
        template:
          spec:
            containers:
              - name: worker
                image: marlin:latest
                imagePullPolicy: IfNotPresent
                resources:
                  limits: { cpu: "4", memory: 16Gi }
