# Scales runners on CPU alone, for clusters without KEDA. Never use both.
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: waybill-runner
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: waybill-runner}
  minReplicas: 3
  maxReplicas: 20
  metrics:
    - type: Resource
      resource:
        name: cpu
        target: {type: AverageValue, averageValue: 600m}
  behavior:
    scaleDown:
      stabilizationWindowSeconds: 300
      policies:
        - {type: Pods, value: 1, periodSeconds: 60}
