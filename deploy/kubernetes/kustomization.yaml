apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - statefulset.yaml
  - service.yaml
labels:
  - pairs:
      app.kubernetes.io/name: streamlin
    includeSelectors: true
images:
  # Build deploy/Dockerfile, push it to your registry, and name it here.
  - name: streamlin
    newName: registry.example.com/streamlin
    newTag: 0.1.0
configMapGenerator:
  # Any option of `streamlin run` can be set here.
  - name: streamlin
    literals:
      - STREAMLIN_SOURCE=kafka://kafka:9092/orders
      - STREAMLIN_TARGET=returned
      - STREAMLIN_STATE=/data/state
      - STREAMLIN_LISTEN=0.0.0.0:9464
