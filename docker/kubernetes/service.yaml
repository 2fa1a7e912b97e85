# Headless, so that the name has a record for each daemon: starfeed.connect("starfeed:50051").
apiVersion: v1
kind: Service
metadata:
  name: starfeed
  labels:
    app.kubernetes.io/name: starfeed
spec:
  clusterIP: None
  # Clients then see a daemon load, and wait for it.
  publishNotReadyAddresses: true
  selector:
    app.kubernetes.io/name: starfeed
  ports:
    - {name: grpc, port: 50051, targetPort: grpc}
    - {name: metrics, port: 9464, targetPort: metrics}
