# A daemon works only when it is asked to, so its CPU use is the trainers' demand.
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: starfeed
  labels:
    app.kubernetes.io/name: starfeed
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: starfeed}
  minReplicas: 2
  maxReplicas: 16
  metrics:
    - type: Resource
      resource:
        name: cpu
        target: {type: Utilization, averageUtilization: 70}
  behavior:
    # Long enough for validation between epochs.
    scaleDown: {stabilizationWindowSeconds: 600}
