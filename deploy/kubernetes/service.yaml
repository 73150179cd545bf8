apiVersion: v1
kind: Service
metadata:
  name: streamlin
spec:
  clusterIP: None
  # Metrics and predictions matter most while the broker is away and the pod is not ready.
  publishNotReadyAddresses: true
  ports:
    - name: http
      port: 9464
      targetPort: http
